"""Run a Detector over image files of any mix of sizes, where their order does not matter."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from yolo_edge.detections import Detections
from yolo_edge.detector import Detector
from yolo_edge.geometry import Shape, input_shape
from yolo_edge.host.pipeline import SHAPES_KEPT
from yolo_edge.images import read_image


class Detected(NamedTuple):
    position: int  # among the paths
    size: Shape
    found: Detections


def detect_files(
    detector: Detector, paths: Sequence[Path], **thresholds: Any
) -> Iterator[Detected]:
    """A host back end keeps only so many shapes compiled, so images that need others are put off.

    Those are then taken shape by shape: decoding one twice costs far less than compiling again.
    """
    met: list[Shape] = []
    later: list[tuple[Shape, int]] = []
    for position, path in enumerate(paths):
        image = read_image(path)
        shape = input_shape(image.shape[:2], detector.imgsz, detector.bundle.head.alignment)
        if shape not in met and len(met) < SHAPES_KEPT:
            met.append(shape)
        if shape in met or detector.backend == "tensorrt":
            yield Detected(position, image.shape[:2], detector(image, **thresholds))
        else:
            later.append((shape, position))
    for _, position in sorted(later):
        image = read_image(paths[position])
        yield Detected(position, image.shape[:2], detector(image, **thresholds))
