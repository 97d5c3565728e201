"""Everything that one launch needs from the host, laid out so that a single copy uploads it."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from yolo_edge.cuda.gpu import driver, pinned
from yolo_edge.cuda.kernels import FRAME, THRESHOLDS, packed_frame, packed_thresholds
from yolo_edge.frames import Image
from yolo_edge.geometry import Placement, Shape, round_up
from yolo_edge.head import Head
from yolo_edge.thresholds import Thresholds

ALIGNMENT = 256  # what TensorRT asks of a tensor's address
# Beyond this many source pixels per network pixel, uploading costs more than resizing on the host.
_MOST_SHRINK = 6


class Upload:
    """Thresholds, class mask, frame table and pixels, in pinned memory and its twin on the GPU."""

    def __init__(self, head: Head, batch: int, pixel_bytes: int) -> None:
        self._head, classes = head, len(head.names)
        self._table = ALIGNMENT + round_up(4 * classes, ALIGNMENT)
        self._pixels = self._table + round_up(FRAME.size * batch, ALIGNMENT)
        self._batch, self.pixel_bytes = batch, pixel_bytes
        self._host = pinned((self._pixels + pixel_bytes,), np.uint8)
        self._bytes = self._host.data
        self._class_mask = self._host[ALIGNMENT:][: 4 * classes].view(np.int32)
        self._device = driver().mem_alloc(self._host.nbytes)
        start = int(self._device)
        self.addresses = {
            "thresholds": start,
            "class_mask": start + ALIGNMENT,
            "frames": start + self._table,
        }
        self._pixels_address = start + self._pixels

    @staticmethod
    def bytes_for(placements: Sequence[Placement]) -> int:
        """Rounded up by at most a sixteenth, so that frames of any size need only a few graphs."""
        exact = sum(3 * height * width for height, width in map(_uploaded_size, placements))
        return round_up(exact, 1 << max(exact.bit_length() - 5, 12))

    def fill(
        self, frames: Sequence[Image], placements: Sequence[Placement], thresholds: Thresholds
    ) -> None:
        self._bytes[: THRESHOLDS.size] = packed_thresholds(thresholds, self._head)
        self._class_mask.fill(thresholds.classes is None)
        if thresholds.classes:
            self._class_mask[list(thresholds.classes)] = 1

        table, offset = b"", 0
        for frame, placement in zip(frames, placements, strict=True):
            size, start = _uploaded_size(placement), self._pixels + offset
            window = self._host[start : start + 3 * size[0] * size[1]].reshape(*size, 3)
            whole = size == placement.frame
            if whole:  # used as a copy: OpenCV spreads a colour conversion over its threads
                cv2.cvtColor(frame, cv2.COLOR_BGR2RGB, window)
            else:
                placement.resample(frame, window)
            address = self._pixels_address + offset
            table += packed_frame(address, size, placement, whole, self._head.padding)
            offset += window.nbytes
        table = table.ljust(FRAME.size * self._batch, b"\0")
        self._bytes[self._table : self._table + len(table)] = table

    def enqueue(self, pixel_bytes: int, stream: Any) -> None:
        driver().memcpy_htod_async(self._device, self._host[: self._pixels + pixel_bytes], stream)


def _uploaded_size(spot: Placement) -> Shape:
    shrinks_much = spot.frame[0] * spot.frame[1] > _MOST_SHRINK * spot.height * spot.width
    return (spot.height, spot.width) if shrinks_much or spot.resize == "crop" else spot.frame
