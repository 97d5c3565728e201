"""The YOLOv8 architecture: CSP backbone, PAN-FPN neck and decoupled head."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import nn

from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import round_up
from yolo_edge.model.blocks import SPPF, C2f, Concat, Conv
from yolo_edge.model.heads import DecoupledHead
from yolo_edge.model.network import PREVIOUS, Layer, Network


class Scale(NamedTuple):
    depth: float
    width: float
    max_channels: int


SCALES = {
    "n": Scale(0.33, 0.25, 1024),
    "s": Scale(0.33, 0.50, 1024),
    "m": Scale(0.67, 0.75, 768),
    "l": Scale(1.00, 1.00, 512),
    "x": Scale(1.00, 1.25, 512),
}


def yolov8(scale: str, names: Sequence[str]) -> Network:
    """An untrained model."""
    if scale not in SCALES:
        raise YoloEdgeError(f"YOLOv8 has no scale {scale!r}. Choose from {', '.join(SCALES)}.")
    depth, width, max_channels = SCALES[scale]
    p1, p2, p3, p4, p5 = (
        round_up(int(min(channels, max_channels) * width), 8)
        for channels in (64, 128, 256, 512, 1024)
    )
    short, long = round(3 * depth), round(6 * depth)
    layers: list[Layer] = []

    def add(module: nn.Module, *sources: int) -> int:
        layers.append(Layer(module, sources or (PREVIOUS,)))
        return len(layers) - 1

    def stage(inputs: int, outputs: int, units: int) -> int:
        add(Conv.new(inputs, outputs, 3, stride=2))
        return add(C2f.new(outputs, outputs, units, shortcut=True))

    def fuse(resample: nn.Module, skip: int, inputs: int, outputs: int) -> int:
        add(Concat(), add(resample), skip)
        return add(C2f.new(inputs, outputs, short, shortcut=False))

    add(Conv.new(3, p1, 3, stride=2))
    stage(p1, p2, short)
    backbone3 = stage(p2, p3, long)
    backbone4 = stage(p3, p4, long)
    stage(p4, p5, short)
    backbone5 = add(SPPF.new(p5))

    top_down4 = fuse(nn.Upsample(scale_factor=2), backbone4, p5 + p4, p4)
    level3 = fuse(nn.Upsample(scale_factor=2), backbone3, p4 + p3, p3)
    level4 = fuse(Conv.new(p3, p3, 3, stride=2), top_down4, p3 + p4, p4)
    level5 = fuse(Conv.new(p4, p4, 3, stride=2), backbone5, p4 + p5, p5)

    add(DecoupledHead.new((p3, p4, p5), len(names)), level3, level4, level5)
    return Network(layers, names)
