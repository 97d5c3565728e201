"""Everything that one launch needs from the host, laid out so that a single copy uploads it."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from yolo_edge.cuda.gpu import Gpu, driver, pinned
from yolo_edge.cuda.kernels import FRAME, THRESHOLDS, Source, packed_frame, packed_thresholds
from yolo_edge.cuda.libcuda import finished_address
from yolo_edge.frames import Frame, Picture
from yolo_edge.geometry import Placement, round_up
from yolo_edge.head import Head
from yolo_edge.pixel_formats import FORMATS
from yolo_edge.thresholds import Thresholds

ALIGNMENT = 256  # what TensorRT asks of a tensor's address
# Beyond this many source pixels per network pixel, uploading costs more than resizing on the host.
_MOST_SHRINK = 6


class Upload:
    """Thresholds, class mask, frame table and pixels, in pinned memory and its twin on the GPU.

    Pixels that the GPU can reach already, in its own memory or in a frame buffer, are not staged.
    """

    def __init__(self, head: Head, batch: int, gpu: Gpu, stream: Any) -> None:
        self._head, self._batch, self._gpu, self._stream = head, batch, gpu, stream
        self._table = ALIGNMENT + round_up(4 * len(head.names), ALIGNMENT)
        self._pixels = self._table + round_up(FRAME.size * batch, ALIGNMENT)
        self._landings: dict[int, tuple[int, Any]] = {}  # per slot, for frame buffers: size, memory
        self.generation = 0  # counts the changes of `addresses`
        self._allocate(0)

    def fill(
        self, frames: Sequence[Picture], placements: Sequence[Placement], thresholds: Thresholds
    ) -> int:
        """Return how many bytes of pixels to `enqueue`."""
        sizes = list(map(self._staged_bytes, frames, placements))
        # Rounded up by at most a sixteenth, so that frames of any size need only a few graphs.
        pixel_bytes = round_up(sum(sizes), 1 << max(sum(sizes).bit_length() - 5, 12))
        if self._pixels + pixel_bytes > len(self._host):
            self._allocate(pixel_bytes)
        self._bytes[: THRESHOLDS.size] = packed_thresholds(thresholds, self._head)
        self._class_mask.fill(thresholds.classes is None)
        if thresholds.classes:
            self._class_mask[list(thresholds.classes)] = 1

        table, start, padding = b"", self._pixels, self._head.padding
        for slot, (frame, spot, size) in enumerate(zip(frames, placements, sizes, strict=True)):
            if isinstance(frame, Frame) and not size:
                table += packed_frame(self._reached(frame, slot), spot, padding)
            else:
                table += packed_frame(
                    self._staged(frame, spot, start), spot, padding, _resized_first(frame, spot)
                )
            start += size
        table = table.ljust(FRAME.size * self._batch, b"\0")
        self._bytes[self._table : self._table + len(table)] = table
        return pixel_bytes

    def enqueue(self, pixel_bytes: int) -> None:
        staged = self._host[: self._pixels + pixel_bytes]
        driver().memcpy_htod_async(self._device, staged, self._stream)

    def _allocate(self, pixel_bytes: int) -> None:
        self.generation += 1
        host = pinned((self._pixels + pixel_bytes,), np.uint8)
        self._device, self._host, self._bytes = driver().mem_alloc(host.nbytes), host, host.data
        self._class_mask = host[ALIGNMENT:][: 4 * len(self._head.names)].view(np.int32)
        offsets = {"thresholds": 0, "class_mask": ALIGNMENT, "frames": self._table}
        self.addresses = {name: int(self._device) + offset for name, offset in offsets.items()}

    def _staged_bytes(self, frame: Picture, spot: Placement) -> int:
        if isinstance(frame, Frame) and (
            frame.on_gpu or (frame.pinned and frame.pinned.gpu is self._gpu)
        ):
            return 0
        if _resized_first(frame, spot):
            return 3 * spot.height * spot.width
        if isinstance(frame, Frame):
            return frame.layout.rows(frame.height) * frame.width * frame.layout.channels
        return frame.size

    def _staged(self, frame: Picture, spot: Placement, start: int) -> Source:
        address, room = int(self._device) + start, self._host[start:]
        if _resized_first(frame, spot):
            spot.resample(frame, room[: 3 * spot.height * spot.width].reshape(spot.height, -1, 3))
            return Source(address, 3 * spot.width)
        samples = frame.samples() if isinstance(frame, Frame) else frame
        layout = frame.layout if isinstance(frame, Frame) else FORMATS["bgr"]
        window = room[: samples.size].reshape(samples.shape)
        if layout.channels == 3:  # used as a copy: OpenCV spreads a colour swap over its threads
            cv2.cvtColor(samples, cv2.COLOR_BGR2RGB, window)
            layout = FORMATS["rgb" if layout == FORMATS["bgr"] else "bgr"]
        else:
            np.copyto(window, samples)
        return Source(address, samples[0].size, layout)

    def _reached(self, frame: Frame, slot: int) -> Source:
        if frame.pinned is None:
            address = finished_address(frame.buffer, self._gpu.index)
        elif self._gpu.shares_memory:  # a Jetson reads it where it is
            address = frame.pinned.address
        else:
            if self._landings.get(slot, (0,))[0] < frame.buffer.nbytes:
                self._landings[slot] = frame.buffer.nbytes, driver().mem_alloc(frame.buffer.nbytes)
            landing = self._landings[slot][1]
            driver().memcpy_htod_async(landing, frame.buffer, self._stream)
            address = int(landing)
        return Source(address, frame.stride, frame.layout, frame.bits if frame.layout.deep else 0)


def _resized_first(frame: Picture, spot: Placement) -> bool:
    """Not where the host would have to convert every pixel to do it."""
    shrinks_much = spot.frame[0] * spot.frame[1] > _MOST_SHRINK * spot.height * spot.width
    return shrinks_much and not (isinstance(frame, Frame) and frame.layout.mixes)
