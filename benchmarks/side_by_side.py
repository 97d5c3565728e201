"""Time contenders in turns, each in its own process, so that none sets another's threads."""

import multiprocessing
import os
from collections.abc import Callable, Mapping, Sequence, Sized
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter, sleep

import cv2
import numpy as np

from yolo_edge import Detector
from yolo_edge.geometry import InputSize
from yolo_edge.images import Image, find_images, read_image

Detect = Callable[[Image], Sized]
Contender = Callable[[], Detect]  # called once, in the contender's process

PEER_ENVIRONMENT = {
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "false",
}
_SETTLE_SECONDS = 0.05  # for the last contender's threads to stop spinning

_detect: Detect
_frames: Sequence[Image]


@dataclass(frozen=True)
class Timing:
    p50: float
    p99: float
    objects: float  # per frame, which shows that the contenders do the same job


def ours(bundle: Path, backend: str, precision: str, imgsz: InputSize | None) -> Detect:
    return Detector(bundle, backend, precision, imgsz=imgsz)


def camera_frames(folder: Path, size: tuple[int, int], count: int = 25) -> list[Image]:
    """The last pictures of a folder, stretched to (width, height)."""
    paths = find_images(folder)[-count:]
    return [cv2.resize(read_image(path), size) for path in paths]


def race(
    contenders: Mapping[str, Contender], frames: Sequence[Image], rounds: int
) -> dict[str, Timing]:
    os.environ.update(PEER_ENVIRONMENT)
    spawn = multiprocessing.get_context("spawn")
    workers = {
        name: ProcessPoolExecutor(1, spawn, _start, (contender, frames))
        for name, contender in contenders.items()
    }
    samples: dict[str, list[tuple[float, int]]] = {name: [] for name in workers}
    for lap in range(-2, rounds):  # two to warm up
        for name, worker in workers.items():
            sleep(_SETTLE_SECONDS)
            timed = worker.submit(_lap).result()
            samples[name] += timed if lap >= 0 else []
    for worker in workers.values():
        worker.shutdown()
    return {name: _summary(timed) for name, timed in samples.items()}


def print_table(timings: Mapping[str, Timing], peer: str) -> None:
    print("| System | p50 ms | p99 ms | Objects per frame | Speed against the peer |")
    print("|---|--:|--:|--:|--:|")
    for name, timing in timings.items():
        figures = f"{timing.p50:.3f} | {timing.p99:.3f} | {timing.objects:.1f}"
        print(f"| {name} | {figures} | {timings[peer].p50 / timing.p50:.2f}x |")


def _start(contender: Contender, frames: Sequence[Image]) -> None:
    global _detect, _frames
    _detect, _frames = contender(), frames


def _lap() -> list[tuple[float, int]]:
    for frame in _frames[:3]:  # untimed: the other contenders have cooled the caches
        _detect(frame)
    timed = []
    for frame in _frames:
        start = perf_counter()
        found = _detect(frame)
        timed.append(((perf_counter() - start) * 1e3, len(found)))
    return timed


def _summary(timed: Sequence[tuple[float, int]]) -> Timing:
    milliseconds, objects = np.transpose(timed)
    p50, p99 = np.percentile(milliseconds, [50, 99])
    return Timing(float(p50), float(p99), float(objects.mean()))
