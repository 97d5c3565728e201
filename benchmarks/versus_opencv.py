"""Darknet models, which Ultralytics cannot run, beside OpenCV's DNN module. Needs OpenCV 4."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from peer_models import YOLO_EDGE, run
from side_by_side import HEADINGS, Detect, Race, Work, camera_frames, ours, row
from yolo_edge.images import Image

SIDE, IOU = 320, 0.45


def opencv(cfg: Path) -> Detect:
    model = cv2.dnn.DetectionModel(str(cfg.with_suffix(".weights")), str(cfg))
    model.setInputParams(1 / 255, (SIDE, SIDE), swapRB=True)

    def detect(work: Work, batch: Sequence[Image]) -> int:
        return sum(np.size(model.detect(frame, work.conf, IOU)[0]) for frame in batch)

    return detect


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with darknet/ and coco_val/")
    parser.add_argument("folder", type=Path, help="keeps the exported models")
    given = parser.parse_args()
    work = Work(camera_frames(given.data / "coco_val" / "images", (1280, 720)))

    print(HEADINGS.format(peer="OpenCV"))
    for name in ("yolo-fastest-1.1", "yolo-fastest-1.1-xl"):
        cfg, bundle = given.data / "darknet" / f"{name}.cfg", given.folder / f"{name}.bundle"
        if not bundle.exists():
            run(YOLO_EDGE, "export", cfg, "-o", bundle, "--target", "host")
        own = partial(ours, bundle, "openvino", "fp32", (SIDE, SIDE))
        with Race({"peer": partial(opencv, cfg), "ours": own}) as race:
            print(row(f"{name} fp32 on openvino", *race.run(work, 8).values()), flush=True)


if __name__ == "__main__":
    main()
