"""Fit a frame into the network input."""

import numpy as np

from yolo_edge.frames import Picture
from yolo_edge.geometry import InputSize, Placement, Shape, input_shape, place
from yolo_edge.head import Head
from yolo_edge.images import Image


class Letterbox:
    """An input tensor that is reused: its border is painted only when the frame's size changes."""

    def __init__(self, shape: Shape, head: Head) -> None:
        self.shape, self._head = shape, head
        self.tensor = np.empty((1, *shape, 3), np.uint8)
        self._placement: Placement | None = None

    def fill(self, frame: Picture) -> Placement:
        spot = place(frame.shape[:2], self.shape, self._head.resize)
        if spot is not self._placement:
            self.tensor.fill(self._head.padding)
            self._placement = spot
        window = self.tensor[0, spot.top :, spot.left :][: spot.height, : spot.width]
        spot.resample(frame, window)
        return spot


def letterboxed(frame: Image, shape: Shape, head: Head) -> Image:
    letterbox = Letterbox(shape, head)
    letterbox.fill(frame)
    canvas: Image = letterbox.tensor[0]
    return canvas


def input_for(frame: Image, imgsz: InputSize, head: Head) -> Image:
    """The tensor that a `Session` would get."""
    return letterboxed(frame, input_shape(frame.shape[:2], imgsz, head.alignment), head)[None]
