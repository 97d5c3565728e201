"""Frames to detections around any `Session`."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from time import perf_counter

from yolo_edge.detections import Detections
from yolo_edge.frames import Image
from yolo_edge.geometry import InputSize, Shape, input_shape
from yolo_edge.head import Head
from yolo_edge.host.decode import BinsReader, decode, dense_bins
from yolo_edge.host.letterbox import Letterbox
from yolo_edge.host.sparse import sparse_bins
from yolo_edge.pipeline import BranchSession, Session, stage_timing
from yolo_edge.results import detections_from, top_classes
from yolo_edge.thresholds import Thresholds

SHAPES_KEPT = 3  # each holds a compiled model and its activations


class HostPipeline:
    def __init__(
        self,
        session_for: Callable[[Shape], Session],
        head: Head,
        imgsz: InputSize,
        branches: BranchSession | None = None,  # if the sessions run only a trunk
    ) -> None:
        self._head, self._imgsz = head, imgsz
        self._read_bins: BinsReader = partial(sparse_bins, branches) if branches else dense_bins
        self._lock = threading.Lock()  # the input tensor and the session's outputs are reused

        @lru_cache(maxsize=SHAPES_KEPT)
        def specialised(shape: Shape) -> tuple[Letterbox, Session]:
            return Letterbox(shape, head), session_for(shape)

        self._specialised = specialised

    def __call__(self, frames: Sequence[Image], thresholds: Thresholds) -> list[Detections]:
        shapes = [input_shape(f.shape[:2], self._imgsz, self._head.alignment) for f in frames]
        found = {}
        with self._lock:
            # Shape by shape, so that a mixed batch specialises to each only once.
            for index in sorted(range(len(frames)), key=shapes.__getitem__):
                found[index] = self._detect(frames[index], shapes[index], thresholds)
        return [found[index] for index in range(len(frames))]

    def _detect(self, frame: Image, shape: Shape, thresholds: Thresholds) -> Detections:
        letterbox, session = self._specialised(shape)
        start = perf_counter()
        placement = letterbox.fill(frame)
        prepared = perf_counter()
        outputs = session(letterbox.tensor)
        inferred = perf_counter()
        head = self._head
        if head.task == "classify":
            found = top_classes(outputs[0], placement, head, thresholds)
        else:
            rows = decode(outputs[: 2 * len(head.strides)], head, thresholds, self._read_bins)
            prototypes = outputs[-1][0] if head.task == "segment" else None
            found = detections_from(rows, placement, head, prototypes)
        found.timing.update(stage_timing(start, prepared, inferred, perf_counter()))
        return found

    def close(self) -> None:
        with self._lock:
            self._specialised.cache_clear()
