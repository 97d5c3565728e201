"""Where a frame sits in the network input, and the way back to source pixels."""

from __future__ import annotations

from functools import lru_cache
from numbers import Integral

import numpy as np

from yolo_edge.detections import Rows
from yolo_edge.errors import YoloEdgeError

Shape = tuple[int, int]  # height, width
InputSize = int | Shape  # the longest side, or a pinned shape

PADDING = 114  # the grey that the models were trained with
MAX_INPUT_SIDE = 8192


def checked_size(imgsz: InputSize, alignment: int) -> InputSize:
    sides = list(imgsz) if isinstance(imgsz, (tuple, list)) else [imgsz, imgsz]
    if len(sides) != 2 or not all(isinstance(side, Integral) for side in sides):
        raise YoloEdgeError(f"imgsz={imgsz!r}: expected the longest side, or (height, width).")
    for side in sides:
        if not 0 < side <= MAX_INPUT_SIDE:
            raise YoloEdgeError(f"imgsz {side} is outside {alignment} to {MAX_INPUT_SIDE}.")
        if side % alignment:
            raise YoloEdgeError(
                f"imgsz {side} is not a multiple of the model's stride, {alignment}. "
                f"Use {round_up(side, alignment)}."
            )
    return (int(sides[0]), int(sides[1])) if isinstance(imgsz, (tuple, list)) else int(imgsz)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def largest_shape(imgsz: InputSize) -> Shape:
    return imgsz if isinstance(imgsz, tuple) else (imgsz, imgsz)


def input_shape(frame: Shape, imgsz: InputSize, alignment: int) -> Shape:
    """The pinned shape, or else the smallest aligned rectangle that holds the scaled frame."""
    if isinstance(imgsz, tuple):
        return imgsz
    placement = place(frame, (imgsz, imgsz))
    return round_up(placement.height, alignment), round_up(placement.width, alignment)


def size_text(size: InputSize) -> str:
    """As the command line takes it: 640, or WIDTHxHEIGHT."""
    return f"{size[1]}x{size[0]}" if isinstance(size, tuple) else str(size)


class Placement:
    """A frame scaled to fit the network input, with its aspect ratio kept, and centred."""

    def __init__(self, frame: Shape, shape: Shape) -> None:
        scale = min(shape[0] / frame[0], shape[1] / frame[1])
        self.height, self.width = (max(1, round(side * scale)) for side in frame)
        self.top, self.left = (shape[0] - self.height) // 2, (shape[1] - self.width) // 2
        # Per column of `Rows`, so that whole rows go through contiguous operations.
        zoom = (frame[1] / self.width, frame[0] / self.height)
        self._origin = np.array([self.left, self.top] * 2 + [0, 0], np.float32)
        self._zoom = np.array([*zoom, *zoom, 1, 1], np.float32)
        self._limit = np.array([frame[1], frame[0]] * 2 + [np.inf, np.inf], np.float32)

    def to_source(self, rows: Rows) -> Rows:
        """New rows, with boxes in source pixels and clipped to the frame."""
        moved: Rows = rows - self._origin
        moved *= self._zoom
        np.maximum(moved, 0, out=moved)
        np.minimum(moved, self._limit, out=moved)
        return moved


place = lru_cache(maxsize=256)(Placement)
