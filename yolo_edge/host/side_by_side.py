"""Frames side by side, each on its share of the cores: more per second, though each takes longer.

One frame alone leaves cores idle while it is read, resized, decoded and drawn.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

from yolo_edge.detections import Detections
from yolo_edge.errors import YoloEdgeError
from yolo_edge.frames import Picture
from yolo_edge.pipeline import Pipeline
from yolo_edge.thresholds import Thresholds

WIDTH = 2


class SideBySide:
    def __init__(self, new_pipeline: Callable[[], Pipeline]) -> None:
        """Nothing is made until a frame needs it."""
        self._new_pipeline, self._closed = new_pipeline, False
        self._threads = ThreadPoolExecutor(WIDTH, "yolo_edge side by side")
        self._idle: SimpleQueue[Pipeline | None] = SimpleQueue()
        for _ in range(WIDTH):
            self._idle.put(None)

    def start(self, frame: Picture, thresholds: Thresholds) -> Future[Detections]:
        try:
            return self._threads.submit(self._detect, frame, thresholds)
        except RuntimeError:
            if not self._closed:
                raise
            raise YoloEdgeError("This Detector is closed.") from None

    def __call__(self, frames: Sequence[Picture], thresholds: Thresholds) -> list[Detections]:
        started: list[Future[Detections]] = []
        try:
            started += (self.start(frame, thresholds) for frame in frames)
            results = [future.result() for future in started]
        finally:
            for future in started:  # after Ctrl-C or an error
                future.cancel()
        for found in results:  # its share of the batch's time
            found.timing.update({stage: ms / WIDTH for stage, ms in found.timing.items()})
        return results

    def _detect(self, frame: Picture, thresholds: Thresholds) -> Detections:
        pipeline = self._idle.get()
        try:
            pipeline = pipeline or self._new_pipeline()
            return pipeline([frame], thresholds)[0]
        finally:
            self._idle.put(pipeline)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown()
        self._idle = SimpleQueue()
