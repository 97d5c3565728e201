"""Time a Detector from frame to result: flat out, or at a camera's pace."""

import math
from collections.abc import Callable, Sequence
from itertools import cycle
from time import perf_counter, sleep
from typing import NamedTuple

import cv2

from yolo_edge.bundle import Bundle
from yolo_edge.detections import Detections
from yolo_edge.geometry import Shape
from yolo_edge.images import Image, read_image

TOTAL = "total"
WAITING = "waiting"  # from the frame's arrival until the call, while the last one was still running
OTHER = "other"  # the rest of the call: checking its arguments, and taking the lock

Detect = Callable[[Sequence[Image]], Sequence[Detections]]
Sample = dict[str, float]  # milliseconds: the total, and the stages that add up to it

_WARM_UP_SECONDS = 0.5  # for clocks to rise, after every shape has been seen once
_LEAST_RUNS = 3


class Lap(NamedTuple):
    samples: list[Sample]
    dropped: int


def self_test_frames(bundle: Bundle, size: Shape) -> list[Image]:
    """The bundle's own frames, as a camera of this size would give them."""
    frames = (read_image(bundle.verified(name)) for name in bundle.manifest.self_test.frames)
    return [cv2.resize(frame, size[::-1]) for frame in frames]


def warm_up(detect: Detect, batches: Sequence[Sequence[Image]]) -> None:
    warm_at = perf_counter() + _WARM_UP_SECONDS
    for batch in {tuple(frame.shape for frame in batch): batch for batch in batches}.values():
        detect(batch)
    endless = cycle(batches)
    while perf_counter() < warm_at:
        detect(next(endless))


def timed(
    detect: Detect,
    batches: Sequence[Sequence[Image]],
    seconds: float,
    runs: int | None = None,
    rate: float | None = None,
) -> Lap:
    """For `runs` calls, or else for `seconds`.

    With a `rate`, frames arrive on a clock, each call takes the newest, and its time counts from
    that frame's arrival.
    """
    samples: list[Sample] = []
    began, taken, endless = perf_counter(), -1, cycle(batches)
    while len(samples) < (runs or _LEAST_RUNS) or not (runs or perf_counter() > began + seconds):
        batch = next(endless)
        taken = max(taken + 1, math.floor((perf_counter() - began) * (rate or 0)))
        if rate:
            sleep(max(0, began + taken / rate - perf_counter()))
        start = perf_counter()
        results = detect(batch)
        end = perf_counter()

        stages = {name: sum(found.timing[name] for found in results) for name in results[0].timing}
        stages[OTHER] = (end - start) * 1e3 - sum(stages.values())
        if rate:
            stages = {WAITING: (start - began - taken / rate) * 1e3, **stages}
        samples.append({TOTAL: sum(stages.values()), **stages})
    return Lap(samples, taken + 1 - len(samples))
