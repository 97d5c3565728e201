"""Check a compiled artefact against the reference model's answers, which the bundle carries."""

from collections.abc import Sequence

import msgspec
import numpy as np

from yolo_edge.agreement import agreement, collecting
from yolo_edge.bundle import Bundle, Graph, Precision
from yolo_edge.detections import Detections
from yolo_edge.errors import CheckFailedError
from yolo_edge.frames import Image, read_image
from yolo_edge.geometry import PADDING, Shape, place
from yolo_edge.host.letterbox import letterboxed
from yolo_edge.pipeline import Pipeline

# How far below export's figure a device may score: about twice what healthy ones were seen to.
TOLERANCE: dict[Precision, float] = {"fp32": 0.02, "fp16": 0.10, "int8": 0.15}
# A network sees its borders, so answers stored for another shape hold only roughly.
FLOOR_AT_OTHER_SHAPES = 0.4


class Answers(msgspec.Struct, frozen=True):
    """The reference's rows for each self-test frame, at one shape of network input."""

    shape: Shape
    rows: list[list[tuple[float, float, float, float, float, float]]]


def stored_answers(bundle: Bundle) -> list[Answers]:
    """The first is at the bundle's largest shape, where export scored each graph."""
    path = bundle.verified(bundle.manifest.self_test.answers)
    return msgspec.json.decode(path.read_bytes(), type=list[Answers])


def run_self_test(
    pipeline: Pipeline,
    shape: Shape,
    bundle: Bundle,
    graph: Graph,
    precision: Precision,
    subject: str,
) -> float:
    """Return the agreement of a pipeline whose input is `shape`, or raise if it is too low."""
    test, names = bundle.manifest.self_test, bundle.head.names
    answers = min(stored_answers(bundle), key=lambda stored: _distance(stored.shape, shape))
    frames = [read_image(bundle.verified(name)) for name in test.frames]
    rows = [np.array(stored, np.float32).reshape(-1, 6) for stored in answers.rows]
    expected = [Detections.from_rows(frame_rows, names, {}) for frame_rows in rows]

    floor = graph.self_test_agreement - TOLERANCE[precision]
    if answers.shape == shape:
        found = pipeline(frames, collecting(test.conf))
    else:
        floor = min(floor, FLOOR_AT_OTHER_SHAPES)
        canvases = [_on_canvas(frame, answers.shape, shape) for frame in frames]
        found = pipeline(canvases, collecting(test.conf))
        found, expected = _in_common(frames, answers.shape, shape, found, expected)

    score = agreement(zip(expected, found, strict=True), test.conf)
    if not score >= floor:
        raise CheckFailedError(
            f"{subject} failed its self-test: its detections agree {score:.3f} with the reference "
            f"model's, and {floor:.3f} is needed. It was not kept. Try another precision."
        )
    return score


def _distance(stored: Shape, wanted: Shape) -> int:
    # Cropping loses objects, while padding only changes their surroundings.
    return sum(2 * max(s - w, 0) + max(w - s, 0) for s, w in zip(stored, wanted, strict=True))


def _on_canvas(frame: Image, stored: Shape, shape: Shape) -> Image:
    """The reference's input, pixel for pixel, cropped or padded at the right and the bottom."""
    canvas = np.full((*shape, 3), PADDING, np.uint8)
    canvas[: stored[0], : stored[1]] = letterboxed(frame, stored)[: shape[0], : shape[1]]
    return canvas


def _in_common(
    frames: Sequence[Image],
    stored: Shape,
    shape: Shape,
    found: Sequence[Detections],
    expected: Sequence[Detections],
) -> tuple[list[Detections], list[Detections]]:
    """Both sides in source pixels, without the expected objects that the crop cut through."""
    moved, visible = [], []
    for frame, on_canvas, wanted in zip(frames, found, expected, strict=True):
        placement = place(frame.shape[:2], stored)
        rows = placement.to_source(on_canvas.to_rows())
        corner = placement.to_source(np.array([[0, 0, shape[1], shape[0], 0, 0]], np.float32))
        moved.append(Detections.from_rows(rows, wanted.names, {}))
        visible.append(wanted[(wanted.boxes[:, 2:] <= corner[:, 2:4]).all(1)])
    return moved, visible
