from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from yolo_edge.bench.columns import tables_of
from yolo_edge.bench.page import OPENING, page_of, setting_of
from yolo_edge.bench.report import Report, entries_of, read_report, verdicts
from yolo_edge.cli import options
from yolo_edge.cli.display import say, show_table
from yolo_edge.cli.outputs import check_output
from yolo_edge.errors import YoloEdgeError
from yolo_edge.staging import staged

Deadline = Annotated[
    float | None,
    Option(min=0.001, help="Name the most accurate configuration whose p99 is within these ms."),
]
Html = Annotated[Path | None, Option(help="Also write a page with charts to this file.")]


def command(
    files: Annotated[list[Path], Argument(help="Files from `bench --json`.")],
    deadline: Deadline = None,
    html: Html = None,
    force: options.Force = False,
) -> None:
    """Merge the benchmarks of several devices into one comparison."""
    check_html_output(html, force)
    reports = [read_report(path) for path in files]
    if not any(report.results for report in reports):
        raise YoloEdgeError("These reports hold no results.")
    show(reports, deadline or reports[0].deadline, html)


def check_html_output(path: Path | None, force: bool) -> None:
    check_output(path, "--html", OPENING, force)


def show(reports: Sequence[Report], deadline: float | None, html: Path | None) -> None:
    entries = entries_of(reports)
    for report in reports:
        say("\n  ".join([report.device, *setting_of(report)]))
    say("")
    for table in tables_of(entries):
        say(table.title)
        show_table(table.headings, table.rows, text_columns=1)
    for entry in entries:
        if entry.row.throttled:
            say(f"{entry.name} was throttled by heat or by its power limit while it was timed.")
    for line in verdicts(entries, deadline) if deadline else ():
        say(line)
    if html:
        with staged(html) as new:
            new.write_text(page_of(reports, deadline), encoding="utf-8", errors="replace")
        say(f"Wrote {html}")
