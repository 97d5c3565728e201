"""Whole commands beside Ultralytics', on YOLOv8n in INT8: wall time and peak memory."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np

from peer_models import YOLO, YOLO_EDGE, Models
from side_by_side import PEER_ENVIRONMENT, camera_frames

OURS = "import sys, cv2, yolo_edge; yolo_edge.Detector(sys.argv[1])(cv2.imread(sys.argv[2]))"
THEIRS = (
    "import sys, cv2, ultralytics; ultralytics.YOLO(sys.argv[1], 'detect')(cv2.imread(sys.argv[2]))"
)
# A child starts with its parent's peak, so a small process stands between.
PROBE = """if True:
    import resource, subprocess, sys
    subprocess.run(sys.argv[1:], check=True)
    print("\\n", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def cost(command: Sequence[object]) -> tuple[float, float]:
    """Seconds and MiB."""
    began = perf_counter()
    words = [sys.executable, "-S", "-c", PROBE, *map(str, command)]
    output = subprocess.check_output(
        words, env=os.environ | PEER_ENVIRONMENT, stderr=subprocess.DEVNULL
    )
    return perf_counter() - began, int(output.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with weights/, coco128/, coco_val/ and video/")
    parser.add_argument("folder", type=Path, help="keeps the exported models")
    parser.add_argument("--only", default="", help="the cases whose title has this in it")
    given = parser.parse_args()
    models = Models(given.data, given.folder)
    bundle, peer = models.ours("yolov8n", "int8"), models.theirs("yolov8n", "int8")
    video, labelled = (
        given.data / "video" / "car-detection.mp4",
        models.dataset("coco_val", labelled=True),
    )
    images = labelled.parent / "images"

    with tempfile.TemporaryDirectory() as scratch:
        photo, out = Path(scratch, "photo.jpg"), Path(scratch, "out")
        cv2.imwrite(str(photo), camera_frames(images, (1280, 720), 1)[0])
        theirs = [f"model={peer}", f"project={scratch}", "verbose=False"]
        predict = [YOLO, "detect", "predict", *theirs]
        pictures = [*predict, f"source={images}"], [YOLO_EDGE, "run", bundle, images, "--save", out]
        os.environ["YOLO_EDGE_CACHE"] = str(Path(scratch, "cache"))
        cases: dict[str, tuple[Sequence[object], Sequence[object], int]] = {
            "Python, to the first result": (
                [sys.executable, "-c", THEIRS, peer, photo],
                [sys.executable, "-c", OURS, bundle, photo],
                5,
            ),
            "One picture, saved": (
                [*predict, f"source={photo}"],
                [YOLO_EDGE, "run", bundle, photo, "--save", out],
                3,
            ),
            "400 pictures of mixed shapes, saved": (*pictures, 1),
            "400 pictures, with their shapes compiled": (*pictures, 1),
            "A video, saved": (
                [*predict, f"source={video}"],
                [YOLO_EDGE, "run", bundle, video, "--save", out],
                1,
            ),
            "A video, tracked and saved": (
                [YOLO, "detect", "track", *theirs, f"source={video}", "tracker=bytetrack.yaml"],
                [YOLO_EDGE, "run", bundle, video, "--track", "--save", out],
                1,
            ),
            "mAP of 400 pictures": (
                [YOLO, "detect", "val", *theirs, f"data={labelled}", "batch=1", "plots=False"],
                [YOLO_EDGE, "eval", bundle, images.parent],
                1,
            ),
            "Export with INT8, for the host": (
                Models(given.data, Path(scratch)).their_export("yolov8n", "int8", "openvino"),
                models.our_export("yolov8n", "int8", out / "bundle"),
                1,
            ),
        }
        cost(cases["Python, to the first result"][1])  # compiles and self-tests it, once
        print("| Case | Ultralytics s | Ours s | Speed | Ultralytics MiB | Ours MiB |")
        print("|---|--:|--:|--:|--:|--:|")
        for title, (first, second, repeats) in cases.items():
            if given.only in title:
                (slow, large), (fast, small) = np.median(
                    [[cost(first), cost(second)] for _ in range(repeats)], 0
                )
                times = f"{slow:.2f} | {fast:.2f} | {slow / fast:.1f}x"
                print(f"| {title} | {times} | {large:.0f} | {small:.0f} |", flush=True)


if __name__ == "__main__":
    main()
