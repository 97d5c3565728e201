"""Frames to detections around any `Session`."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Detections
from yolo_edge.frames import Picture
from yolo_edge.geometry import InputSize, Placement, Shape, input_shape, largest_shape
from yolo_edge.head import Head
from yolo_edge.host.decode import BinsReader, decode, dense_bins
from yolo_edge.host.letterbox import Letterbox
from yolo_edge.host.sparse import sparse_bins
from yolo_edge.pipeline import BranchSession, RawHeads, Session, stage_timing
from yolo_edge.results import detections_from, top_classes
from yolo_edge.thresholds import Thresholds

SHAPES_KEPT = 3  # at least; each holds a compiled model and its activations
_MEMORY_SHARE = 1 / 16  # of the machine's, that further shapes may take


def shapes_that_fit(weight_bytes: int, imgsz: InputSize) -> int:
    """Photographs come in some twenty shapes, and changing to one that is not kept is slow."""
    height, width = largest_shape(imgsz)
    each = 6 * weight_bytes + 100 * height * width  # about what YOLOv8n takes on OpenVINO
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else 0
    return max(SHAPES_KEPT, int(_MEMORY_SHARE * memory / each))


class HostPipeline:
    def __init__(
        self,
        session_for: Callable[[Shape], Session],
        head: Head,
        imgsz: InputSize,
        branches: BranchSession | None = None,  # if the sessions run only a trunk
        shapes_kept: int = SHAPES_KEPT,
    ) -> None:
        self._head, self._imgsz = head, imgsz
        self._read_bins: BinsReader = partial(sparse_bins, branches) if branches else dense_bins
        self._lock = threading.Lock()  # the input tensor and the session's outputs are reused

        @lru_cache(maxsize=shapes_kept)
        def specialised(shape: Shape) -> tuple[Letterbox, Session]:
            return Letterbox(shape, head), session_for(shape)

        self._specialised = specialised

    def __call__(self, frames: Sequence[Picture], thresholds: Thresholds) -> list[Detections]:
        shapes = [input_shape(f.shape[:2], self._imgsz, self._head.alignment) for f in frames]
        found = {}
        with self._lock:
            # Shape by shape, so that a mixed batch specialises to each only once.
            for index in sorted(range(len(frames)), key=shapes.__getitem__):
                found[index] = self._detect(frames[index], shapes[index], thresholds)
        return [found[index] for index in range(len(frames))]

    def _detect(self, frame: Picture, shape: Shape, thresholds: Thresholds) -> Detections:
        letterbox, session = self._specialised(shape)
        start = perf_counter()
        placement = letterbox.fill(frame)
        prepared = perf_counter()
        outputs = session(letterbox.tensor)
        inferred = perf_counter()
        found = interpreted(outputs, placement, self._head, thresholds, self._read_bins)
        found.timing.update(stage_timing(start, prepared, inferred, perf_counter()))
        return found

    def allocate(self, nbytes: int) -> tuple[NDArray[np.uint8], None]:
        return np.zeros(nbytes, np.uint8), None

    def close(self) -> None:
        with self._lock:
            self._specialised.cache_clear()


def interpreted(
    outputs: RawHeads,
    placement: Placement,
    head: Head,
    thresholds: Thresholds,
    read_bins: BinsReader = dense_bins,
) -> Detections:
    if len(outputs) != len(head.output_names):
        raise ValueError(f"there are {len(outputs)} outputs, not {len(head.output_names)}")
    if head.task == "classify":
        return top_classes(outputs[0], placement, head, thresholds)
    rows = decode(outputs[: 2 * len(head.strides)], head, thresholds, read_bins)
    return detections_from(
        rows, placement, head, outputs[-1][0] if head.task == "segment" else None
    )
