"""One configuration, in a process of its own, so that no other's threads or memory disturb it.

python -m yolo_edge.bench.trial TRIAL.json OUTCOME.json
"""

import re
import sys
import threading
import time
from collections.abc import Generator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from yolo_edge.backends import BACKENDS
from yolo_edge.backends.options import Options
from yolo_edge.bench.report import AGREEMENT, REFERENCE
from yolo_edge.detector import Detector
from yolo_edge.errors import CheckFailedError, UnavailableError, YoloEdgeError
from yolo_edge.geometry import InputSize
from yolo_edge.images import Image
from yolo_edge.measure.board import read_system_file
from yolo_edge.measure.latency import TOTAL, Lap, timed, warm_up
from yolo_edge.stream.source import Capture, Source

REPEATS = 3

_STREAMING_SHARE = 0.25  # of the seconds that are timed
_LAYERS_SHOWN = 10


class Trial(msgspec.Struct, kw_only=True):
    bundle: str
    backend: str
    precision: str
    imgsz: InputSize
    batch: int
    device: str | None
    threads: int | None
    frames: list[str]  # .npy files
    seconds: float
    runs: int | None
    rate: float | None
    data: str | None
    labels: str | None
    profile: bool
    timing: bool = (
        False  # else it compiles, scores and profiles, none of which may touch the timing
    )


class Outcome(msgspec.Struct):
    problem: str | None = None
    fatal: bool = False  # the problem is with what was asked, not with this configuration
    executes: str = ""
    accuracy: dict[str, float] = {}
    layers: list[tuple[str, float]] = []
    gpu_ms: dict[str, float] = {}
    first_result_at: float = 0
    window: tuple[float, float] = (0, 0)  # of the timed laps
    laps: list[Lap] = []
    per_second: float = 0
    peak_mib: float | None = None


def _open(trial: Trial) -> Detector:
    options: dict[str, Any] = {
        "imgsz": trial.imgsz,
        "device": trial.device,
        "threads": trial.threads,
    }
    if trial.backend == REFERENCE:
        from yolo_edge.bench.in_pytorch import TorchDetector

        return TorchDetector(trial.bundle, **options)
    return Detector(trial.bundle, trial.backend, trial.precision, always_gate=True, **options)


def _prepare(trial: Trial) -> Outcome:
    from yolo_edge.measure.evaluate import evaluate

    frame = np.load(trial.frames[0])
    with _open(trial) as detector:
        detector(frame)
        outcome = Outcome(accuracy={AGREEMENT: detector.agreement})
        if trial.data:
            labels = Path(trial.labels) if trial.labels else None
            outcome.accuracy = evaluate(detector, Path(trial.data), labels).metrics
    backend, options = (
        BACKENDS.get(trial.backend),
        Options(trial.imgsz, trial.device, trial.threads),
    )
    if backend and (trial.profile or trial.backend == "tensorrt"):
        profile = backend.profile(
            detector.bundle, detector.precision, options, [frame] * trial.batch
        )
        slowest = sorted(profile.layers.items(), key=lambda layer: -layer[1])[:_LAYERS_SHOWN]
        outcome.layers, outcome.gpu_ms = slowest if trial.profile else [], profile.gpu_stages
    return outcome


def _time(trial: Trial) -> Outcome:
    with _open(trial) as detector:
        detector(np.load(trial.frames[0]))
        outcome = Outcome(executes=detector.executes, first_result_at=time.time())
        frames = [np.load(path) for path in trial.frames]
        batches = [
            [frames[(first + index) % len(frames)] for index in range(trial.batch)]
            for first in range(len(frames))
        ]
        warm_up(detector.batch, batches)
        began, runs = time.time(), trial.runs and -(-trial.runs // REPEATS)
        outcome.laps = [
            timed(detector.batch, batches, trial.seconds / REPEATS, runs, trial.rate)
            for _ in range(REPEATS)
        ]
        outcome.window = (began, time.time())
        peak = re.search(r"VmHWM:\s*(\d+)", read_system_file(Path("/proc/self/status")))
        outcome.peak_mib = int(peak[1]) / 1024 if peak else None

        if trial.batch == 1:
            outcome.per_second = _streamed(
                detector, frames, _STREAMING_SHARE * (time.time() - began)
            )
        else:
            flat_out = timed(detector.batch, batches, 0).samples
            outcome.per_second = 1e3 * trial.batch / float(np.median([s[TOTAL] for s in flat_out]))
    return outcome


def _streamed(detector: Detector, frames: Sequence[Image], seconds: float) -> float:
    def captures(stop: threading.Event) -> Generator[Capture, None, None]:
        yield from (Capture(frame, "", None) for frame in cycle(frames))

    with detector.stream(Source("", False, captures)) as stream:
        for _ in range(4):  # until every step has work
            next(stream)
        began, count = time.perf_counter(), 0
        while count < 4 or time.perf_counter() < began + seconds:
            next(stream)
            count += 1
        return count / (time.perf_counter() - began)


def main(trial_path: str, outcome_path: str) -> None:
    trial = msgspec.json.decode(Path(trial_path).read_bytes(), type=Trial)
    try:
        outcome = _time(trial) if trial.timing else _prepare(trial)
    except YoloEdgeError as error:
        outcome = Outcome(str(error), not isinstance(error, (UnavailableError, CheckFailedError)))
    Path(outcome_path).write_bytes(msgspec.json.encode(outcome))


if __name__ == "__main__":
    main(*sys.argv[1:])
