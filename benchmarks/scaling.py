"""The cost at the usual size and at ten times that, along each axis that has a limit."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import repeat

import cv2
import numpy as np

from yolo_edge import Detector
from yolo_edge.head import Head
from yolo_edge.host.decode import decode
from yolo_edge.measure.latency import self_test_frames
from yolo_edge.measure.yolo_labels import read_label_file
from yolo_edge.model import stored
from yolo_edge.model.architectures import untrained
from yolo_edge.model.checkpoint import load_checkpoint
from yolo_edge.thresholds import Thresholds

Job = Callable[[], object]


def image_file(bundle: Path, folder: Path, times: int) -> Job:
    detector = Detector(bundle)
    size = (round(1080 * times**0.5), round(1920 * times**0.5))
    cv2.imwrite(str(folder / "photo.jpg"), self_test_frames(detector.bundle, size)[0])
    return partial(detector, folder / "photo.jpg")


def input_size(bundle: Path, folder: Path, times: int) -> Job:
    detector = Detector(bundle, imgsz=round(20 * times**0.5) * 32)
    return partial(detector, self_test_frames(detector.bundle, (720, 1280))[0])


def batch(bundle: Path, folder: Path, times: int) -> Job:
    detector = Detector(bundle)
    return partial(detector.batch, self_test_frames(detector.bundle, (720, 1280))[:1] * 8 * times)


def candidates(bundle: Path, folder: Path, times: int) -> Job:
    """Every cell passes, with a box so large that few survive: NMS cannot stop early."""
    shape = (1, 84, 100 * times)
    maps = [
        np.random.default_rng(0).random((*shape, 1), np.float32),
        np.full((*shape, 4), 200, np.float32),
    ]
    return partial(decode, maps, Head(("a",), (8,), 1), Thresholds(0))


def checkpoint(bundle: Path, folder: Path, times: int) -> Job:
    network = untrained("yolov8n" if times == 1 else "yolov8m", ["a"])
    stored.save(folder / "model.safetensors", stored.Stored(network, 640, "", {}, {}), half=True)
    return partial(load_checkpoint, folder / "model.safetensors")


def cfg(bundle: Path, folder: Path, times: int) -> Job:
    layers, conv = 150 * times, "[conv]\nfilters=6\n"
    text = (
        f"[net]\nwidth=64\nheight=64\n{conv}stride=8\n{conv * layers}[yolo]\nclasses=1\nanchors=1,1"
    )
    (folder / "model.cfg").write_text(text)
    (folder / "model.weights").write_bytes(bytes(4 * (28 + 42 * layers)))
    return partial(load_checkpoint, folder / "model.cfg")


def labels(bundle: Path, folder: Path, times: int) -> Job:
    (folder / "labels.txt").write_text("0 0.5 0.5 0.1 0.1\n" * 1000 * times)
    return partial(read_label_file, folder / "labels.txt", Head(("a",), (8,), 1), {0: 0})


AXES = {
    "A JPEG: 2 and 21 million pixels": image_file,
    "`imgsz` 640 and 2016": input_size,
    "A batch of 8 and 80": batch,
    "NMS of 8,400 and 84,000 candidates": candidates,
    "A checkpoint: 3 and 26 million weights": checkpoint,
    "A cfg of 150 and 1,500 layers": cfg,
    "1,000 and 10,000 labels": labels,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    bundle = parser.parse_args().bundle
    print("| Input | Usual, ms | Ten times, ms | Ratio |\n|---|--:|--:|--:|")
    for title, prepare in AXES.items():
        with tempfile.TemporaryDirectory() as folder:
            jobs = (prepare(bundle, Path(folder), times) for times in (1, 10))
            usual, large = (1e3 * min(repeat(job, number=1, repeat=3)) for job in jobs)
        print(f"| {title} | {usual:.0f} | {large:.0f} | {large / usual:.1f} |")


if __name__ == "__main__":
    main()
