"""The runtime's front door."""

from __future__ import annotations

import os
from collections.abc import Iterable

import numpy as np

from yolo_edge.backends import first_that_works
from yolo_edge.backends.options import Options
from yolo_edge.bundle import Bundle
from yolo_edge.detections import Detections
from yolo_edge.errors import YoloEdgeError
from yolo_edge.frames import FrameLike, as_bgr
from yolo_edge.geometry import InputSize
from yolo_edge.pipeline import Pipeline
from yolo_edge.thresholds import ClassChoice, Thresholds, class_ids_of


class Detector:
    """Runs a bundle. Threads may share one; thresholds belong to each call.

    `auto` takes the fastest back end and precision that passed its self-test here. `backend` and
    `precision` then say what was chosen, and `executes` what really computes.

    `imgsz` is the longest side of the network input, which is fitted to each frame, or a pinned
    (height, width). By default it is the size that the bundle was exported for.
    """

    def __init__(
        self,
        bundle: str | os.PathLike[str],
        backend: str = "auto",
        precision: str = "auto",
        *,
        imgsz: InputSize | None = None,
        device: str | int | None = None,
        threads: int | None = None,
    ) -> None:
        if threads is not None and not (isinstance(threads, int) and threads > 0):
            raise YoloEdgeError(f"threads={threads!r}: expected a whole number, 1 or more.")
        self.bundle = Bundle.open(bundle)
        self.names, self.task = self.bundle.head.names, self.bundle.head.task
        self.imgsz = self.bundle.input_size(imgsz)
        options = Options(self.imgsz, None if device is None else str(device), threads)
        self.backend, self.precision, loaded = first_that_works(
            backend,
            precision,
            options.device,
            lambda module, choice: module.load(self.bundle, choice, options),
        )
        self.executes = loaded.executes
        self._pipeline: Pipeline | None = loaded.pipeline

    def __call__(
        self,
        frame: FrameLike,
        conf: float | None = None,
        iou: float | None = None,
        *,
        max_det: int | None = None,
        classes: ClassChoice = None,
        agnostic: bool = False,
    ) -> Detections:
        """Detect in a uint8 BGR, BGRA or grey array, or in an image file.

        By default `conf` is 0.25, `max_det` 300, and `iou` 0.7, or 0.45 for anchor-based models.
        A classifier gives its top 5.
        """
        many = self.batch([frame], conf, iou, max_det=max_det, classes=classes, agnostic=agnostic)
        return many[0]

    def batch(
        self,
        frames: Iterable[FrameLike],
        conf: float | None = None,
        iou: float | None = None,
        *,
        max_det: int | None = None,
        classes: ClassChoice = None,
        agnostic: bool = False,
    ) -> list[Detections]:
        """One result per frame, in order. The frames may differ in size."""
        pipeline = self._pipeline
        if pipeline is None:
            raise YoloEdgeError("This Detector is closed.")
        if frames.ndim < 4 if isinstance(frames, np.ndarray) else isinstance(frames, str):
            raise YoloEdgeError("`batch` takes a list of frames. For one, call the Detector.")
        usual_conf, usual_count = (0.0, 5) if self.task == "classify" else (0.25, 300)
        conf = usual_conf if conf is None else conf
        max_det = usual_count if max_det is None else max_det
        thresholds = Thresholds(conf, iou, max_det, class_ids_of(classes, self.names), agnostic)
        return pipeline([as_bgr(frame) for frame in frames], thresholds)

    def close(self) -> None:
        pipeline, self._pipeline = self._pipeline, None
        if pipeline is not None:
            pipeline.close()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Detector {self.bundle.folder}: {self.backend} {self.precision}, {self.executes}>"
