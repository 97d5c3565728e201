"""Time a Detector from frame to result, in all and by stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from time import perf_counter

import cv2
import numpy as np

from yolo_edge.bundle import Bundle
from yolo_edge.detector import Detector
from yolo_edge.geometry import Shape
from yolo_edge.images import Image, read_image

TOTAL = "total"

_WARM_UP_SECONDS = 0.5  # for clocks to rise, after every frame has been seen once


@dataclass(frozen=True)
class Percentiles:
    """In milliseconds."""

    p50: float
    p99: float


def self_test_frames(bundle: Bundle, size: Shape) -> list[Image]:
    """The bundle's own frames, as a camera of this size would give them."""
    frames = (read_image(bundle.verified(name)) for name in bundle.manifest.self_test.frames)
    return [cv2.resize(frame, size[::-1]) for frame in frames]


def measure_latency(
    detector: Detector, frames: Sequence[Image], runs: int
) -> dict[str, Percentiles]:
    for frame in frames:
        detector(frame)
    endless = cycle(frames)
    warm_at = perf_counter() + _WARM_UP_SECONDS
    while perf_counter() < warm_at:
        detector(next(endless))

    samples = []
    for frame in islice(endless, runs):
        start = perf_counter()
        timing = detector(frame).timing
        samples.append({TOTAL: (perf_counter() - start) * 1e3, **timing})
    return {
        stage: Percentiles(*np.percentile([sample[stage] for sample in samples], [50, 99]).tolist())
        for stage in samples[0]
    }
