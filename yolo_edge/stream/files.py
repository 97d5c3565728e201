"""Run a Detector over image files of any mix of sizes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from yolo_edge.detections import Detections
from yolo_edge.detector import Detector
from yolo_edge.errors import YoloEdgeError
from yolo_edge.frames import Image, read_image
from yolo_edge.geometry import Shape, input_shape
from yolo_edge.host.pipeline import SHAPES_KEPT


class Detected(NamedTuple):
    position: int  # among the paths
    image: Image
    found: Detections


class Failed(NamedTuple):
    position: int
    error: YoloEdgeError


def detect_files(
    detector: Detector, paths: Sequence[Path], **thresholds: Any
) -> Iterator[Detected | Failed]:
    """One result per path, not always in order.

    A host back end keeps only a few shapes compiled. Images that need others are put off and then
    taken shape by shape, because decoding one twice costs far less than compiling again.
    """
    met: list[Shape] = []
    later: list[tuple[Shape, int]] = []

    def attempt(position: int, may_wait: bool) -> Iterator[Detected | Failed]:
        try:
            image = read_image(paths[position])
        except YoloEdgeError as error:
            yield Failed(position, error)
            return
        shape = input_shape(image.shape[:2], detector.imgsz, detector.bundle.head.alignment)
        if shape not in met:
            met.append(shape)
        if may_wait and shape not in met[:SHAPES_KEPT]:
            later.append((shape, position))
        else:
            yield Detected(position, image, detector(image, **thresholds))

    for position in range(len(paths)):
        yield from attempt(position, may_wait=detector.backend != "tensorrt")
    for _, position in sorted(later):
        yield from attempt(position, may_wait=False)
