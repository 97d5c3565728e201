"""What a benchmark found on one device. This is also the form of its JSON."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from yolo_edge.errors import YoloEdgeError
from yolo_edge.files import read_text
from yolo_edge.geometry import InputSize, size_text
from yolo_edge.measure.board import Board
from yolo_edge.measure.latency import TOTAL

AGREEMENT = "agreement"
REFERENCE = "pytorch"


class Spread(msgspec.Struct):
    """In milliseconds."""

    p50: float
    p90: float
    p99: float
    max: float
    mean: float


class Pacing(msgspec.Struct):
    missed: int  # results that came later than the deadline, or else than the next frame
    dropped: int


class Row(msgspec.Struct, kw_only=True):
    bundle: str
    backend: str
    precision: str
    imgsz: InputSize
    batch: int
    executes: str
    calls: int
    ms: dict[str, Spread]  # per call: the total, and stages whose means add up to its mean
    quantiles: list[float]  # of the total, evenly from the least to the most
    repeats: list[float]  # each repeat's p50
    gpu_ms: dict[str, float]  # the parts of `inference`, by CUDA events
    per_second: float  # frames, through a stream
    cold_start_ms: float  # from the process's start to its first result, once compiled
    peak_mib: float | None
    accuracy: dict[str, float]  # the main figure first
    pacing: Pacing | None
    watts: float | None
    joules: float | None  # per frame
    celsius: float | None
    throttled: bool
    layers: list[tuple[str, float]]  # the slowest, in milliseconds

    def __post_init__(self) -> None:
        if (
            TOTAL not in self.ms
            or not (self.accuracy and self.repeats)
            or min(self.quantiles, default=0) <= 0
        ):
            raise ValueError("a row needs its times and its accuracy")

    @property
    def total(self) -> Spread:
        return self.ms[TOTAL]

    @property
    def stages(self) -> dict[str, float]:
        """Their means. On a GPU, what the events leave of `inference` is the launch."""
        stages: dict[str, float] = {}
        for name, spread in self.ms.items():
            if name == "inference" and self.gpu_ms:
                stages |= self.gpu_ms | {"launch": max(0, spread.mean - sum(self.gpu_ms.values()))}
            elif name != TOTAL:
                stages[name] = spread.mean
        return stages

    @property
    def metric(self) -> str:
        return next(iter(self.accuracy))

    @property
    def score(self) -> float:
        return self.accuracy[self.metric]


class Report(msgspec.Struct, kw_only=True):
    machine: Board
    versions: dict[str, str]
    date: str
    frame: str
    data: str | None  # what the accuracy was measured on
    rate: float | None
    deadline: float | None
    results: list[Row]
    skipped: dict[str, str]

    @property
    def device(self) -> str:
        mode = self.machine.power_mode
        return f"{self.machine.model} ({mode or f'{self.machine.cores} cores'})"


class Entry(msgspec.Struct):
    """A row among those of several reports, named by whatever tells it from the others."""

    name: str
    row: Row
    report: Report

    @property
    def scale(self) -> str:
        """Scores compare only on one scale."""
        return self.row.metric + (f" on {self.report.data}" if self.report.data else "")


def read_report(path: Path) -> Report:
    try:
        return msgspec.json.decode(read_text(path), type=Report)
    except ValueError as error:
        raise YoloEdgeError(f"{path} is not a report from `bench --json`: {error}.") from error


def entries_of(reports: Sequence[Report]) -> list[Entry]:
    pairs = [(report, row) for report in reports for row in report.results]
    parts = [
        (report.device, row.bundle, size_text(row.imgsz), f"batch {row.batch}", report.frame,
         f"at {report.rate:g}/s" if report.rate else "flat out")
        for report, row in pairs
    ]  # fmt: skip
    varying = [len(set(column)) > 1 for column in zip(*parts, strict=True)]
    entries = []
    for (report, row), own in zip(pairs, parts, strict=True):
        told = [part for part, varies in zip(own, varying, strict=True) if varies]
        entries.append(Entry(", ".join([f"{row.backend} {row.precision}", *told]), row, report))
    return entries


def verdicts(entries: Sequence[Entry], deadline: float) -> list[str]:
    """For each device and scale, the most accurate configuration whose p99 fits."""
    groups: dict[tuple[str, str, str], list[Entry]] = {}
    for entry in entries:
        # Agreement is with a bundle's own reference, so it ranks no model above another.
        model = entry.row.bundle if entry.row.metric == AGREEMENT else ""
        if entry.row.backend != REFERENCE:
            groups.setdefault((entry.report.device, entry.scale, model), []).append(entry)
    lines = [_verdict(group, deadline) for group in groups.values()]
    if len({(e.row.bundle, e.row.imgsz) for e in entries if e.row.metric == AGREEMENT}) > 1:
        lines.append(
            "Without --data, models are not ranked, and a larger input counts as more accurate."
        )
    return lines


def _verdict(entries: Sequence[Entry], deadline: float) -> str:
    fitting = [entry for entry in entries if entry.row.total.p99 <= deadline]
    if not fitting:
        nearest = min(entries, key=lambda entry: entry.row.total.p99)
        return f"Nothing meets {deadline:g} ms. The nearest is {_described(nearest)}."
    return f"Most accurate within {deadline:g} ms: {_described(max(fitting, key=_merit))}."


def _merit(entry: Entry) -> tuple[float, ...]:
    row = entry.row
    area = row.imgsz[0] * row.imgsz[1] if isinstance(row.imgsz, tuple) else row.imgsz**2
    return area * (row.metric == AGREEMENT), float(score_text(row)), -row.total.p99


def score_text(row: Row) -> str:
    return f"{row.score:.3f}" if row.metric == AGREEMENT else f"{row.score:.1f}"


def _described(entry: Entry) -> str:
    row = entry.row
    figures = f"p99 {row.total.p99:.2f} ms of {row.calls} calls, {row.metric} {score_text(row)}"
    return f"{entry.name} ({figures}{', throttled' * row.throttled})"
