"""Every kind of inference beside Ultralytics', from arrays to results, on one network input."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from peer_models import Models, side_of
from side_by_side import HEADINGS, Detect, Race, Work, camera_frames, ours, row
from yolo_edge.backends.openvino.runtime import has_bf16
from yolo_edge.frames import bgr_of
from yolo_edge.images import Image

CAMERA = (1280, 720)
TASKS = {"seg": "segment", "pose": "pose", "obb": "obb", "cls": "classify"}
UNTRAINED = ("yolo11n-obb", "yolo11n-cls", "yolov10n", "yolov5su", "yolov8s")
MODELS = [
    *((n, "int8", "openvino") for n in ("yolov8n", "yolo11n-pose", "yolo26n-seg", "yolo26n")),
    ("yolov8n", "fp16", "openvino"),
    ("yolov8n", "fp32", "openvino"),
    ("yolov8n", "fp32", "onnxruntime"),
    *((name, precision, "openvino") for name in UNTRAINED for precision in ("fp16", "fp32")),
]
FORMATS: dict[str, Callable[[Image], Image]] = {
    "rgb": partial(cv2.cvtColor, code=cv2.COLOR_BGR2RGB),
    "bgra": partial(cv2.cvtColor, code=cv2.COLOR_BGR2BGRA),
    "mono16": lambda bgr: 16 * bgr[..., 1].astype(np.uint16),
    "nv12": lambda bgr: np.pad(bgr[..., 1], [(0, len(bgr) // 2), (0, 0)], constant_values=128),
    "yuyv": lambda bgr: np.pad(bgr[..., 1:2], [(0, 0), (0, 0), (0, 1)], constant_values=128),
    "bayer_rggb8": lambda bgr: bgr[..., 1].copy(),
}


def ultralytics(model: Path, name: str, precision: str) -> Detect:
    import openvino
    from ultralytics import YOLO

    class TrueFp32(openvino.Core):  # type: ignore[misc]
        """Ultralytics has no option for it, and OpenVINO takes bf16 wherever a CPU has that."""

        def __init__(self) -> None:
            super().__init__()
            self.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    if precision == "fp32":
        openvino.Core = TrueFp32
    peer = YOLO(model, task=TASKS.get(name.partition("-")[2], "detect"))

    def detect(work: Work, batch: Sequence[Image]) -> int:
        frames = [bgr_of(work.frame(pixels)) for pixels in batch]  # one OpenCV call, if any
        options = {"conf": work.conf, "imgsz": side_of(name), "verbose": False}
        results = [peer(frame, **options)[0] for frame in frames]
        return sum(len(result) for result in results if result.probs is None)

    return detect


def variations(images: Path) -> Iterator[tuple[str, Work]]:
    def sized(*sizes: tuple[int, int]) -> Iterator[tuple[str, Work]]:
        for width, height in sizes:
            yield f"{width}x{height} frames", Work(camera_frames(images, (width, height), 16))

    frames = camera_frames(images, CAMERA, 16)
    yield from sized((1920, 1080), (3840, 2160))
    for name, convert in FORMATS.items():
        yield f"{name} frames", Work(list(map(convert, frames)), name)
    yield "empty scenes", Work([cv2.blur(frame, (201, 201)) // 8 + 100 for frame in frames])
    yield "crowds", Work(crowds(images))
    yield "conf 0.001", Work(frames, conf=0.001)
    yield "batch of 8", Work(frames, batch=8)
    # Last, since a frame with less padding ends a Detector's skipping of it.
    yield from sized((320, 240), (1080, 1080))


def crowds(images: Path) -> list[Image]:
    """Nine pictures in each frame."""
    tiles = np.array(camera_frames(images, (CAMERA[0] // 3, CAMERA[1] // 3), 9 * 16))
    grids = tiles.reshape(-1, 3, 3, *tiles.shape[1:]).transpose(0, 1, 3, 2, 4, 5)
    return [cv2.resize(grid.reshape(CAMERA[1], -1, 3), CAMERA) for grid in grids]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with weights/, coco128/ and coco_val/")
    parser.add_argument("folder", type=Path, help="keeps the exported models")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--only", default="", help="the models whose title has this in it")
    given = parser.parse_args()
    models, images = Models(given.data, given.folder), given.data / "coco_val" / "images"

    print(HEADINGS.format(peer="Ultralytics"))
    for name, precision, backend in MODELS:
        if given.only not in (title := f"{name} {precision} on {backend}"):
            continue
        if precision == "fp16" and not has_bf16():
            continue
        stored = "int8" if precision == "int8" else "fp32"
        bundle, side = models.ours(name, stored), side_of(name)
        contenders = {
            "peer": partial(ultralytics, models.theirs(name, stored, backend), name, precision),
            "pinned": partial(ours, bundle, backend, precision, (side, side)),
            "default": partial(ours, bundle, backend, precision, None),
        }
        usual = Work(camera_frames(images, CAMERA))
        cases = [(title, usual, "pinned")]
        if (name, precision, backend) == MODELS[0]:
            cases += [("The same, each at its defaults", usual, "default")]
            cases += [(f"The same, {case}", work, "pinned") for case, work in variations(images)]
            gated = partial(ours, models.ours(name, "gated"), backend, precision)
            contenders["gated"] = partial(gated, (side, side))
            contenders["gated default"] = partial(gated, None)
            cases += [
                ("The same, exported with `--gate`", usual, "gated"),
                ("Gated, each at its defaults", usual, "gated default"),
                ("Gated, crowds", Work(crowds(images)), "gated"),
                ("Gated, conf 0.001", Work(usual.frames[-16:], conf=0.001), "gated"),
            ]
        elif name.endswith("-seg"):
            cases += [("The same, crowds", Work(crowds(images)), "pinned")]
        with Race(contenders) as race:
            for case, work, side_name in cases:
                rounds = given.rounds * (5 if work is usual and precision == "int8" else 1)
                print(row(case, *race.run(work, rounds, ["peer", side_name]).values()), flush=True)


if __name__ == "__main__":
    main()
