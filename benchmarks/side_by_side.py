"""Time contenders in turns, each in its own process, so that none sets another's threads."""

import multiprocessing
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

import cv2
import numpy as np

from yolo_edge import Detector, Frame
from yolo_edge.geometry import InputSize
from yolo_edge.images import Image, find_images, read_image
from yolo_edge.telemetry import OPT_OUTS

PEER_ENVIRONMENT = {**OPT_OUTS, "YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false"}
HEADINGS = (
    "| Case | {peer} p50 | Ours p50 | Ours p99 | Objects, theirs / ours | Speed |\n"
    "|---|--:|--:|--:|--:|--:|"
)
_SETTLE_SECONDS = 0.05  # for the last contender's threads to stop spinning


@dataclass(frozen=True)
class Work:
    frames: Sequence[Image]  # in `format`
    format: str = "bgr"
    conf: float = 0.25
    batch: int = 1

    def frame(self, pixels: Image) -> Image | Frame:
        bits = 12 if self.format.endswith("16") else None
        return pixels if self.format == "bgr" else Frame(pixels, self.format, bits=bits)


@dataclass(frozen=True)
class Timing:
    p50: float
    p99: float
    objects: float  # per call, which shows that the contenders do the same job


Detect = Callable[[Work, Sequence[Image]], int]  # gives the number of objects
Contender = Callable[[], Detect]  # called once, in the contender's process

_detect: Detect
_work: Work


def ours(bundle: Path, backend: str, precision: str, imgsz: InputSize | None) -> Detect:
    detector = Detector(bundle, backend, precision, imgsz=imgsz)
    return lambda work, batch: sum(map(len, detector.batch(map(work.frame, batch), work.conf)))


def row(case: str, peer: Timing, own: Timing) -> str:
    times = f"{peer.p50:.1f} | {own.p50:.1f} | {own.p99:.1f}"
    objects = f"{peer.objects:.1f} / {own.objects:.1f}"
    return f"| {case} | {times} | {objects} | {peer.p50 / own.p50:.2f}x |"


def camera_frames(folder: Path, size: tuple[int, int], count: int = 25) -> list[Image]:
    """The last pictures of a folder, stretched to (width, height)."""
    paths = find_images(folder)[-count:]
    return [cv2.resize(read_image(path), size) for path in paths]


class Race(ExitStack):
    def __init__(self, contenders: Mapping[str, Contender]) -> None:
        super().__init__()
        os.environ.update(PEER_ENVIRONMENT)
        spawn = multiprocessing.get_context("spawn")
        self._workers = {
            name: self.enter_context(ProcessPoolExecutor(1, spawn, _start, (contender,)))
            for name, contender in contenders.items()
        }

    def run(self, work: Work, rounds: int, only: Sequence[str] = ()) -> dict[str, Timing]:
        workers = {name: self._workers[name] for name in only or self._workers}
        for job in [worker.submit(_take, work) for worker in workers.values()]:
            job.result()
        samples: dict[str, list[Any]] = {name: [] for name in workers}
        for _ in range(rounds):
            for name, worker in workers.items():
                sleep(_SETTLE_SECONDS)
                samples[name] += worker.submit(_lap).result()
        return {name: _summary(timed) for name, timed in samples.items()}


def _start(contender: Contender) -> None:
    global _detect
    _detect = contender()


def _take(work: Work) -> None:
    global _work
    _work = work
    _lap()


def _lap() -> list[tuple[float, int]]:
    frames, size = _work.frames, _work.batch
    batches = [frames[start : start + size] for start in range(0, len(frames) - size + 1, size)]
    for batch in batches[: -(-2 // size)]:  # untimed: the other contenders have cooled the caches
        _detect(_work, batch)
    timed = []
    for batch in batches:
        start = perf_counter()
        objects = _detect(_work, batch)
        timed.append(((perf_counter() - start) * 1e3, objects))
    return timed


def _summary(timed: Sequence[tuple[float, int]]) -> Timing:
    milliseconds, objects = np.transpose(timed)
    p50, p99 = np.percentile(milliseconds, [50, 99])
    return Timing(float(p50), float(p99), float(objects.mean()))
