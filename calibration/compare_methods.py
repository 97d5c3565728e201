"""Compare the INT8 methods on your own model and frames. Prints a Markdown table."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from yolo_edge.bundle import Target
from yolo_edge.calibration.frames import select_frames
from yolo_edge.calibration.placement import Plan, plan_for, scale_groups
from yolo_edge.calibration.quantiser import DEFAULT_METHOD, Quantiser
from yolo_edge.calibration.ranges import METHODS
from yolo_edge.cli.options import parse_size
from yolo_edge.exporter.budget import Budget, Judge
from yolo_edge.exporter.finished import for_host, for_tensorrt
from yolo_edge.exporter.hold_out import hold_out
from yolo_edge.exporter.reference import Reference
from yolo_edge.geometry import checked_size
from yolo_edge.graph.qdq import Quantisation, with_qdq
from yolo_edge.graph.trace import trace
from yolo_edge.images import Image
from yolo_edge.model.checkpoint import load_checkpoint
from yolo_edge.progress import silent

Trial = tuple[str, Target, Quantisation]

TARGETS: tuple[Target, ...] = ("host", "tensorrt")
RUINS: dict[str, Callable[[Image], Image]] = {
    "frames at half brightness": lambda frame: frame // 2,
    "frames at an eighth": lambda frame: frame // 8,
    "blurred frames": lambda frame: cv2.blur(frame, (15, 15)),
    "black frames": np.zeros_like,
}


def methods(quantiser: Quantiser) -> Iterator[Trial]:
    for target in TARGETS:
        plan = plan_for(quantiser.planar, target)
        for method in METHODS:
            yield method, target, quantiser.fit(plan, method)
        yield f"{DEFAULT_METHOD}, nearest rounding", target, quantiser.fit(plan, adaptive=False)
    everything = Plan("tensorrt", scale_groups(quantiser.planar))
    yield f"{DEFAULT_METHOD}, first layers too", "tensorrt", quantiser.fit(everything)
    plain = quantiser.fit(everything, "min-max", adaptive=False)
    yield "min-max, nearest rounding, first layers too", "tensorrt", plain


def ruined(good: Quantiser, make: Callable[[Sequence[Image]], Quantiser]) -> Iterator[Trial]:
    plan = plan_for(good.planar, "tensorrt")
    yield "2 frames", "tensorrt", make(good.frames[-2:]).fit(plan)
    for name, ruin in RUINS.items():
        yield name, "tensorrt", make([ruin(frame) for frame in good.frames[::3]]).fit(plan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a checkpoint")
    parser.add_argument("--calib", type=Path, required=True, help="as for `yolo-edge export`")
    parser.add_argument("--data", type=Path, help="labelled images, to add the mAP lost")
    parser.add_argument("--imgsz", help="the longest side, or WIDTHxHEIGHT")
    parser.add_argument("--ruin", action="store_true", help="also calibrate on spoiled frames")
    given = parser.parse_args()

    checkpoint = load_checkpoint(given.model)
    network = checkpoint.network
    imgsz = checked_size(parse_size(given.imgsz) or checkpoint.imgsz, network.head)
    reference, planar = Reference(network, imgsz), trace(network)
    selection = select_frames(given.calib, imgsz, network.head.resize, silent)
    frames = hold_out(selection, reference.pipeline(), network.head, silent)
    judge = Judge(Budget(None, given.data, None), reference, frames, silent)

    def make(fitting: Sequence[Image]) -> Quantiser:
        return Quantiser(planar, network.head, imgsz, fitting)

    quantiser = make(frames.fitting)
    print("| Target | Calibration | Agreement | mAP lost |\n|---|---|--:|--:|")
    for trials in (methods(quantiser), ruined(quantiser, make) if given.ruin else ()):
        for name, target, quantisation in trials:
            graph = with_qdq(planar, quantisation)
            finished = for_host(graph, dense=False) if target == "host" else for_tensorrt(graph)
            verdict = judge(finished.pipeline(network.head, imgsz), name)
            lost = "" if verdict.map_drop is None else f"{verdict.map_drop:.2f}"
            print(f"| {target} | {name} | {verdict.agreement:.3f} | {lost} |", flush=True)


if __name__ == "__main__":
    main()
