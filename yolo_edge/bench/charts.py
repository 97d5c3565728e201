"""The page's charts, as inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from yolo_edge.bench.columns import milliseconds, stage_names
from yolo_edge.bench.markup import add
from yolo_edge.bench.report import AGREEMENT, Entry, score_text

_WIDTH, _LEFT, _RIGHT, _ROW, _FOOT = 900, 56, 850, 46, 44
# Okabe and Ito's, which stay apart for colour-blind readers, and two greys.
_COLOURS = "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #f0e442 #888888 #bbbbbb".split()
_BINS = 200


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    start: float
    end: float
    logarithmic: bool = False

    def __call__(self, value: float) -> float:
        low, high, at = map(math.log if self.logarithmic else float, (self.low, self.high, value))
        return self.start + (self.end - self.start) * (at - low) / (high - low)

    def ticks(self) -> list[float]:
        if self.logarithmic and self.high > 5 * self.low:
            decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)))
            round_numbers = [digit * 10.0**power for power in decades for digit in (1, 2, 3, 5, 7)]
            return [value for value in round_numbers if self.low <= value <= self.high]
        rough = (self.high - self.low) / 8
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(digit * unit for digit in (1, 2, 5, 10) if digit * unit >= rough)
        return [n * step for n in range(math.ceil(self.low / step), int(self.high // step) + 1)]


def distributions(parent: Element, entries: Sequence[Entry], deadline: float | None) -> None:
    scale = _time_scale([ms for entry in entries for ms in entry.row.quantiles], deadline)
    chart = _chart(parent, "Latency distributions", _ROW * len(entries), scale, deadline)
    edges = np.geomspace(scale.low, scale.high, _BINS + 1)
    for index, entry in enumerate(entries):
        base, total = _ROW * (index + 1) - 4, entry.row.total
        counts = np.histogram(entry.row.quantiles, edges)[0]
        for number in np.flatnonzero(counts):
            left, right = scale(edges[number]), scale(edges[number + 1])
            height = 2 + 20 * counts[number] / counts.max()
            add(
                chart,
                "rect",
                x=left,
                y=base - height,
                width=right - left,
                height=height,
                fill=_colour(entries, entry),
            )
        add(chart, "path", d=f"M{_LEFT} {base}H{_RIGHT}", class_="grid")
        for value in (total.p50, total.p99):
            add(chart, "path", d=f"M{scale(value):.1f} {base - 24}v28", class_="mark")
        figures = f"p50 {milliseconds(total.p50)}, p99 {milliseconds(total.p99)}"
        add(chart, "text", f"{index + 1}. {entry.name}: {figures}", x=_LEFT, y=base - 28)


def stage_bars(parent: Element, entries: Sequence[Entry]) -> None:
    names = stage_names(entries)
    colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(names)}
    legend = add(parent, "p", class_="legend")
    for name, colour in colours.items():
        add(legend, "span", name, style=f"border-color:{colour}")
    scale = _Scale(0, 1.02 * max(entry.row.total.mean for entry in entries), _LEFT, _RIGHT)
    chart = _chart(parent, "Time per stage", _ROW * len(entries), scale, None)
    for index, entry in enumerate(entries):
        top, done = _ROW * index + 20, 0.0
        add(chart, "text", f"{index + 1}. {entry.name}", x=_LEFT, y=top - 5)
        for name, mean in entry.row.stages.items():
            width = max(0, scale(done + mean) - scale(done))
            bar = add(
                chart, "rect", x=scale(done), y=top, width=width, height=18, fill=colours[name]
            )
            add(bar, "title", f"{name}: {mean:.3f} ms")
            done += mean
        add(chart, "text", milliseconds(done), x=scale(done) + 5, y=top + 14)


def trade_off(
    parent: Element, entries: Sequence[Entry], scale_name: str, deadline: float | None
) -> None:
    """The entries on one scale. The line is the best score within each latency."""
    own = [(number, e) for number, e in enumerate(entries, 1) if e.scale == scale_name]
    scores, height = [entry.row.score for _, entry in own], 300
    margin = max(0.15 * (max(scores) - min(scores)), 0.01 if scale_name == AGREEMENT else 0.5)
    across = _time_scale([entry.row.total.p99 for _, entry in own], deadline)
    up = _Scale(min(scores) - margin, max(scores) + margin, height, 22)
    chart = _chart(parent, f"{scale_name} against latency", height, across, deadline, "p99, ms")
    add(chart, "text", scale_name, x=0, y=12)
    for tick in up.ticks():
        add(chart, "path", d=f"M{_LEFT} {up(tick):.1f}H{_RIGHT}", class_="grid")
        add(chart, "text", f"{tick:.4g}", x=_LEFT - 6, y=up(tick) + 4, text_anchor="end")
    front, best = "", -math.inf
    for _, entry in sorted(own, key=lambda pair: pair[1].row.total.p99):
        if float(score_text(entry.row)) > best:
            best = float(score_text(entry.row))
            x, y = across(entry.row.total.p99), up(entry.row.score)
            front += f"H{x:.1f}V{y:.1f}" if front else f"M{x:.1f} {y:.1f}"
    add(chart, "path", d=front, class_="mark")
    for number, entry in own:
        x, y, point = across(entry.row.total.p99), up(entry.row.score), add(chart, "g")
        add(point, "title", f"{entry.name}: {score_text(entry.row)}")
        add(point, "circle", cx=x, cy=y, r=10, fill=_colour(entries, entry))
        add(point, "text", str(number), x=x, y=y + 4, class_="number")


def _colour(entries: Sequence[Entry], entry: Entry) -> str:
    backends = list(dict.fromkeys(each.row.backend for each in entries))
    return _COLOURS[backends.index(entry.row.backend) % len(_COLOURS)]


def _time_scale(values: list[float], deadline: float | None) -> _Scale:
    values = values + ([deadline] if deadline else [])
    return _Scale(min(values) / 1.1, max(values) * 1.1, _LEFT, _RIGHT, logarithmic=True)


def _chart(
    parent: Element,
    title: str,
    height: float,
    scale: _Scale,
    deadline: float | None,
    unit: str = "ms",
) -> Element:
    chart = add(
        parent, "svg", viewBox=f"0 0 {_WIDTH} {height + _FOOT}", role="img", aria_label=title
    )
    for tick in scale.ticks():
        add(chart, "path", d=f"M{scale(tick):.1f} 0V{height + 4}", class_="grid")
        add(chart, "text", f"{tick:.4g}", x=scale(tick), y=height + 18, text_anchor="middle")
    label = unit + ", on a log scale" * scale.logarithmic
    add(chart, "text", label, x=(_LEFT + _RIGHT) / 2, y=height + 38, text_anchor="middle")
    if deadline:
        line = add(chart, "path", d=f"M{scale(deadline):.1f} 0V{height + 4}", class_="deadline")
        add(line, "title", f"deadline: {deadline:g} ms")
    return chart
