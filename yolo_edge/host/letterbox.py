"""Fit a frame into the network input."""

import cv2
import numpy as np

from yolo_edge.frames import Image
from yolo_edge.geometry import PADDING, Placement, Shape, place


class Letterbox:
    """An input tensor that is reused: its border is painted only when the frame's size changes."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.tensor = np.empty((1, *shape, 3), np.uint8)
        self._placement: Placement | None = None

    def fill(self, frame: Image) -> Placement:
        spot = place(frame.shape[:2], self.shape)
        if spot is not self._placement:
            self.tensor.fill(PADDING)
            self._placement = spot
        window = self.tensor[0, spot.top :, spot.left :][: spot.height, : spot.width]
        cv2.resize(frame, (spot.width, spot.height), window, interpolation=cv2.INTER_LINEAR)
        return spot


def letterboxed(frame: Image, shape: Shape) -> Image:
    letterbox = Letterbox(shape)
    letterbox.fill(frame)
    canvas: Image = letterbox.tensor[0]
    return canvas
