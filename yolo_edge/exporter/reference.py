"""The reference model's answers, from the same pipeline as every back end's."""

from collections.abc import Sequence

import cv2
import numpy as np

from yolo_edge.agreement import collecting, sketch
from yolo_edge.detections import Rows
from yolo_edge.geometry import InputSize
from yolo_edge.host.pipeline import HostPipeline
from yolo_edge.images import Image
from yolo_edge.model.network import Network
from yolo_edge.pipeline import Pipeline
from yolo_edge.progress import Progress, tracked


class Reference:
    def __init__(self, network: Network, imgsz: InputSize) -> None:
        self.network, self.head, self.imgsz = network, network.head, imgsz

    def pipeline(self, imgsz: InputSize | None = None) -> Pipeline:
        return HostPipeline(
            lambda shape, margin: self.network.session, self.head, imgsz or self.imgsz
        )


def sketch_all(
    pipeline: Pipeline, frames: Sequence[Image], conf: float, task: str, progress: Progress
) -> list[Rows]:
    """What `agreement` compares at `conf`, for each frame."""
    wanted = collecting(conf)
    return [sketch(pipeline([frame], wanted)[0]) for frame in tracked(frames, task, progress)]


def synthetic_frames(count: int = 4) -> list[Image]:
    """Overlapping shapes, in which any model finds something, if faintly. Always the same."""
    random = np.random.default_rng(0)
    frames = []
    for _ in range(count):
        backdrop = random.integers(0, 256, (3, 4, 3), np.uint8)
        frame = cv2.resize(backdrop, (640, 480), interpolation=cv2.INTER_CUBIC)
        for index in range(24):
            centre, colour = random.integers(40, [600, 440]), random.integers(0, 256, 3).tolist()
            reach = random.integers(8, 120 - 4 * index, 2)
            if index % 2:
                angle = float(random.integers(180))
                cv2.ellipse(frame, centre.tolist(), reach.tolist(), angle, 0, 360, colour, -1)
            else:
                cv2.rectangle(
                    frame, (centre - reach).tolist(), (centre + reach).tolist(), colour, -1
                )
        frames.append(frame)
    return frames
