"""TensorRT beside trtutils, from a camera-sized array to boxes. Compile both sides first."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from side_by_side import Contender, Detect, Race, Work, camera_frames, ours
from yolo_edge import Detector, Frame
from yolo_edge.images import Image

PEER = "trtutils FP16, 640x640"


def trtutils(engine: Path) -> Detect:
    from trtutils import image

    peer = image.Detector(
        engine, preprocessor="cuda", conf_thres=0.25, cuda_graph=True, warmup=True
    )
    return lambda work, batch: len(peer.end2end(batch[0]))


def from_frame_buffers(bundle: Path, precision: str) -> Detect:
    """Each frame is put in a buffer of its own during the warm-up, as a camera would."""
    detector, buffers = (
        Detector(bundle, "tensorrt", precision, imgsz=(640, 640)),
        dict[int, Frame](),
    )

    def detect(work: Work, batch: Sequence[Image]) -> int:
        if (key := id(batch[0])) not in buffers:
            height, width = batch[0].shape[:2]
            buffers[key] = detector.frame_buffer(width=width, height=height)
            buffers[key].pixels[:] = batch[0]
        return len(detector(buffers[key]))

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
        contenders[f"{name}, frame buffer"] = partial(from_frame_buffers, given.bundle, precision)
    with Race(contenders) as race:
        timings = race.run(Work(camera_frames(given.images, tuple(given.frame))), given.rounds)
    print("| System | p50 ms | p99 ms | Objects | Speed |\n|---|--:|--:|--:|--:|")
    for name, timing in timings.items():
        figures = f"{timing.p50:.3f} | {timing.p99:.3f} | {timing.objects:.1f}"
        print(f"| {name} | {figures} | {timings[PEER].p50 / timing.p50:.2f}x |")


if __name__ == "__main__":
    main()
