"""OpenVINO INT8 beside Ultralytics' OpenVINO INT8, from a camera-sized array to boxes."""

import argparse
from functools import partial
from pathlib import Path

from side_by_side import Contender, Detect, camera_frames, ours, print_table, race

PEER = "Ultralytics, its default 640x640"


def ultralytics(model: Path) -> Detect:
    from ultralytics import YOLO

    peer = YOLO(model, task="detect")
    return lambda frame: peer(frame, verbose=False)[0].boxes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="ours, exported with --calib")
    parser.add_argument(
        "peer", type=Path, help="the folder from `yolo export format=openvino int8`"
    )
    parser.add_argument("images", type=Path, help="a folder of pictures")
    parser.add_argument("--frame", type=int, nargs=2, default=(1280, 720), metavar=("W", "H"))
    parser.add_argument("--rounds", type=int, default=12)
    given = parser.parse_args()

    contenders: dict[str, Contender] = {
        PEER: partial(ultralytics, given.peer),
        "yolo_edge, 640x640": partial(ours, given.bundle, "openvino", "int8", (640, 640)),
        "yolo_edge, its default": partial(ours, given.bundle, "openvino", "auto", None),
    }
    frames = camera_frames(given.images, tuple(given.frame))
    print_table(race(contenders, frames, given.rounds), PEER)


if __name__ == "__main__":
    main()
