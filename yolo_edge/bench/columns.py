"""The report's tables as text, for the terminal and the page alike."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from yolo_edge.bench.report import Entry, Row, score_text

Cell = Callable[[Row], str]


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def milliseconds(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.1f}" if value < 1000 else f"{value:.0f}"


def tables_of(entries: Sequence[Entry]) -> list[Table]:
    def table(title: str, cells: dict[str, Cell]) -> Table:
        """Without the columns that no row has."""
        used = {name: cell for name, cell in cells.items() if any(cell(e.row) for e in entries)}
        rows = [[entry.name, *(cell(entry.row) for cell in used.values())] for entry in entries]
        return Table(title, ["", *used], rows)

    def figure(read: Callable[[Row], float | None], digits: int) -> Cell:
        return lambda row: "" if (value := read(row)) is None else f"{value:.{digits}f}"

    def percentile(name: str) -> Cell:
        return lambda row: milliseconds(getattr(row.total, name))

    def score(metric: str) -> Cell:
        return lambda row: score_text(row) if row.metric == metric else ""

    def stage(name: str) -> Cell:
        return figure(lambda row: row.stages.get(name), 2)

    latency: dict[str, Cell] = {
        **{name: percentile(name) for name in ("p50", "p90", "p99", "max")},
        "spread": lambda row: f"{(max(row.repeats) - min(row.repeats)) / row.total.p50:.0%}",
        "missed": lambda row: f"{row.pacing.missed}/{row.calls}" if row.pacing else "",
        "dropped": lambda row: str(row.pacing.dropped) if row.pacing else "",
        **{entry.row.metric: score(entry.row.metric) for entry in entries},
    }
    costs: dict[str, Cell] = {
        "frames/s": figure(lambda row: row.per_second, 1),
        "start s": figure(lambda row: row.cold_start_ms / 1e3, 2),
        "MiB": figure(lambda row: row.peak_mib, 0),
        "W": figure(lambda row: row.watts, 1),
        "J/frame": figure(lambda row: row.joules, 3),
        "°C": figure(lambda row: row.celsius, 0),
        "throttled": lambda row: "YES" * row.throttled,
    }
    return [
        table("Milliseconds from frame to result; the spread is of p50 between repeats", latency),
        table("Mean milliseconds per stage", {name: stage(name) for name in stage_names(entries)}),
        table("Streaming throughput, cold start, peak memory and power", costs),
        *(
            Table(
                f"Slowest layers of {entry.name}",
                ["", "ms"],
                [[name, f"{ms:.3f}"] for name, ms in entry.row.layers],
            )
            for entry in entries
            if entry.row.layers
        ),
    ]


def stage_names(entries: Sequence[Entry]) -> list[str]:
    """In the order that they run."""
    longest_first = sorted((list(entry.row.stages) for entry in entries), key=len, reverse=True)
    names: list[str] = []
    for own in longest_first:
        for position, name in enumerate(own):
            if name not in names:
                names.insert(names.index(own[position - 1]) + 1 if position else 0, name)
    return names
