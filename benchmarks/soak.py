"""Memory, file descriptors and threads over many frames of changing shapes, and many Detectors."""

import argparse
import gc
import os
import re
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from yolo_edge import Detector, Frame, Tracker
from yolo_edge.measure.latency import self_test_frames

Usage = tuple[float, int, int]  # MiB, descriptors, threads


def usage() -> Usage:
    gc.collect()
    resident = re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return (
        int(resident) / 1024,
        len(os.listdir("/proc/self/fd")),
        len(os.listdir("/proc/self/task")),
    )


def by_quarter(step: Callable[[], object], count: int) -> list[Usage]:
    usages = []
    for _ in range(4):
        for _ in range(count // 4):
            step()
        usages.append(usage())
    return usages


def soak(bundle: Path, backend: str, frames: int, cycles: int) -> dict[str, list[Usage]]:
    random, tracker = np.random.default_rng(0), Tracker()
    with Detector(bundle, backend) as detector:
        pictures = self_test_frames(detector.bundle, (480, 640))

        def one_frame() -> None:
            picture = cv2.resize(
                pictures[random.integers(len(pictures))], random.integers(100, 900, 2).tolist()
            )
            tracker.update(detector(Frame(picture, "rgb"), conf=random.uniform(0.02, 0.5)))

        over_frames = by_quarter(one_frame, frames)

    def one_cycle() -> None:
        with Detector(bundle, backend) as detector:
            next(detector.stream(bundle / "self_test"))

    return {f"{frames} frames": over_frames, f"{cycles} cycles": by_quarter(one_cycle, cycles)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--frames", type=int, default=20_000)
    parser.add_argument("--cycles", type=int, default=200)
    given = parser.parse_args()
    print("| After each quarter of | MiB | Descriptors | Threads |\n|---|--:|--:|--:|")
    for name, usages in soak(given.bundle, given.backend, given.frames, given.cycles).items():
        columns = (
            ", ".join(f"{value:.0f}" for value in column) for column in zip(*usages, strict=True)
        )
        print(f"| {name} | {' | '.join(columns)} |")


if __name__ == "__main__":
    main()
