"""One or several reports as one HTML page, which needs no script and no other file."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, tostring

from yolo_edge.bench import charts
from yolo_edge.bench.columns import Table, tables_of
from yolo_edge.bench.markup import add
from yolo_edge.bench.report import Report, entries_of, verdicts

OPENING = "<!doctype html><!--yolo_edge-->"  # which is how we know our own page again

_STYLE = """
:root { color-scheme: light dark; --faint: #8883 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2.2rem 0 .4rem; font-size: 1.15rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid var(--faint) }
th:first-child, td:first-child { text-align: left; overflow-wrap: anywhere; min-width: 10rem }
.verdict { border-left: 4px solid #d55e00; padding: .4rem .8rem; background: var(--faint) }
.legend span { border-left: 1em solid; padding-left: .3em; margin-right: 1em }
svg { width: 100%; font-size: 13px }
svg text { fill: currentColor }
svg .number { fill: #fff; font-weight: 600; text-anchor: middle }
.grid { stroke: var(--faint) }
.mark { stroke: currentColor; fill: none }
.deadline { stroke: #d55e00; stroke-width: 2; stroke-dasharray: 6 4 }
"""


def page_of(reports: Sequence[Report], deadline: float | None) -> str:
    entries, html = entries_of(reports), Element("html", lang="en")
    head, body = add(html, "head"), add(html, "body")
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", "yolo_edge benchmark")
    add(head, "style", _STYLE)
    add(body, "h1", "yolo_edge benchmark")
    add(body, "p", "; ".join(dict.fromkeys(report.device for report in reports)))
    for line in verdicts(entries, deadline) if deadline else ():
        add(body, "p", line, class_="verdict")

    latency, stages, costs, *profiles = tables_of(entries)
    _add_table(body, latency)
    add(body, "h2", "Latency distributions")
    add(
        body,
        "p",
        "The marks are p50 and p99." + " The dashed line is the deadline." * bool(deadline),
    )
    charts.distributions(body, entries, deadline)
    add(body, "h2", "Accuracy against latency")
    add(body, "p", "Up and to the left is better. The numbers are the rows above.")
    for scale in dict.fromkeys(entry.scale for entry in entries):
        charts.trade_off(body, entries, scale, deadline)
    _add_table(body, stages)
    charts.stage_bars(body, entries)
    for table in (costs, *profiles):
        _add_table(body, table)
    for report in reports:
        add(body, "h2", report.device)
        items = add(body, "ul")
        for line in setting_of(report):
            add(items, "li", line)
    return OPENING + tostring(html, "unicode", method="html")


def setting_of(report: Report) -> list[str]:
    machine = report.machine
    pace = f"at {report.rate:g} a second" if report.rate else "flat out"
    return [
        f"{report.date}: {report.frame} frames, {pace}",
        *dict.fromkeys(
            f"{row.backend} {row.precision} executes {row.executes}" for row in report.results
        ),
        *(f"{subject} cannot run here: {reason}" for subject, reason in report.skipped.items()),
        machine.system + (f", L4T {machine.l4t}" if machine.l4t else ""),
        "; ".join(
            text if text[0].isalpha() else f"{name} {text}"
            for name, text in report.versions.items()
            if text
        ),
    ]


def _add_table(parent: Element, table: Table) -> None:
    add(parent, "h2", table.title)
    element = add(add(parent, "div", class_="scroll"), "table")
    for tag, cells in [("th", table.headings), *(("td", row) for row in table.rows)]:
        line = add(element, "tr")
        for cell in cells:
            add(line, tag, cell)
