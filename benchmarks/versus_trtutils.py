"""TensorRT beside trtutils, from a camera-sized array to boxes. Compile both sides first."""

import argparse
from functools import partial
from pathlib import Path

from side_by_side import Contender, Detect, camera_frames, ours, print_table, race

PEER = "trtutils FP16, 640x640"


def trtutils(engine: Path) -> Detect:
    from trtutils.image import Detector

    peer = Detector(engine, preprocessor="cuda", conf_thres=0.25, cuda_graph=True, warmup=True)
    detect: Detect = peer.end2end
    return detect


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("peer", type=Path, help="an FP16 engine with trtutils' EfficientNMS hook")
    parser.add_argument("images", type=Path, help="a folder of pictures")
    parser.add_argument("--precision", nargs="+", default=["fp16", "int8"])
    parser.add_argument("--frame", type=int, nargs=2, default=(1280, 720), metavar=("W", "H"))
    parser.add_argument("--rounds", type=int, default=30)
    given = parser.parse_args()

    contenders: dict[str, Contender] = {PEER: partial(trtutils, given.peer)}
    for precision in given.precision:
        name = f"yolo_edge {precision.upper()}, 640x640"
        contenders[name] = partial(ours, given.bundle, "tensorrt", precision, (640, 640))
    frames = camera_frames(given.images, tuple(given.frame))
    print_table(race(contenders, frames, given.rounds), PEER)


if __name__ == "__main__":
    main()
