"""Frames to detections around any `Session`."""

import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Detections
from yolo_edge.errors import YoloEdgeError
from yolo_edge.frames import Picture
from yolo_edge.geometry import InputSize, Placement, Shape, input_shape, place
from yolo_edge.head import Head
from yolo_edge.host.candidates import DENSE, Branches
from yolo_edge.host.decode import decode
from yolo_edge.host.letterbox import Letterbox
from yolo_edge.pipeline import RawHeads, SessionFor, stage_timing
from yolo_edge.results import detections_from, top_classes
from yolo_edge.thresholds import Thresholds

_INPUTS_KEPT = 8


class HostPipeline:
    def __init__(
        self,
        session_for: SessionFor,
        head: Head,
        imgsz: InputSize,
        branches: Branches = DENSE,
    ) -> None:
        self._head, self._imgsz, self._branches = head, imgsz, branches
        self._lock = threading.Lock()  # the input tensor and the session's outputs are reused

        self._session_for: SessionFor | None = session_for
        self._letterbox_for = lru_cache(_INPUTS_KEPT)(partial(Letterbox, head=head))

    def __call__(self, frames: Sequence[Picture], thresholds: Thresholds) -> list[Detections]:
        shapes = [input_shape(f.shape[:2], self._imgsz, self._head.alignment) for f in frames]
        pairs, found = zip(frames, shapes, strict=True), {}
        margin = min((place(f.shape[:2], s, self._head.resize).top for f, s in pairs), default=0)
        with self._lock:
            # Shape by shape, so that a mixed batch specialises to each only once.
            for index in sorted(range(len(frames)), key=shapes.__getitem__):
                found[index] = self._detect(frames[index], shapes[index], margin, thresholds)
        return [found[index] for index in range(len(frames))]

    def _detect(
        self, frame: Picture, shape: Shape, margin: int, thresholds: Thresholds
    ) -> Detections:
        if self._session_for is None:
            raise YoloEdgeError("This Detector is closed.")
        letterbox, session = self._letterbox_for(shape), self._session_for(shape, margin)
        start = perf_counter()
        placement = letterbox.fill(frame)
        prepared = perf_counter()
        outputs = session(letterbox.tensor)
        inferred = perf_counter()
        found = interpreted(outputs, placement, self._head, thresholds, self._branches)
        found.timing.update(stage_timing(start, prepared, inferred, perf_counter()))
        return found

    def allocate(self, nbytes: int) -> tuple[NDArray[np.uint8], None]:
        return np.zeros(nbytes, np.uint8), None

    def close(self) -> None:
        with self._lock:
            self._session_for, self._branches = None, DENSE
            self._letterbox_for.cache_clear()


def interpreted(
    outputs: RawHeads,
    placement: Placement,
    head: Head,
    thresholds: Thresholds,
    branches: Branches = DENSE,
) -> Detections:
    if len(outputs) != head.map_count + bool(head.whole_output):
        raise ValueError(f"there are {len(outputs)} outputs, not {len(head.output_names)}")
    if head.task == "classify":
        return top_classes(outputs[0], placement, head, thresholds)
    rows = decode(outputs[: head.map_count], head, thresholds, branches)
    return detections_from(
        rows, placement, head, outputs[-1][0] if head.task == "segment" else None
    )
