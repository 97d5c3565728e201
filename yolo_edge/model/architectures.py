"""Untrained models by name: YOLOv8 with each head, and YOLOv10."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import nn

from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import round_up
from yolo_edge.head import Task
from yolo_edge.model.anchor_heads import AnchorHead
from yolo_edge.model.attention import partial_attention
from yolo_edge.model.blocks import SPPF, C2f, Concat, Conv, compact_unit, decoupled_downsample
from yolo_edge.model.heads import ClassHead, DecoupledHead, DualHead
from yolo_edge.model.network import PREVIOUS, Layer, Network


class Scale(NamedTuple):
    depth: float
    width: float
    max_channels: int
    compact: tuple[str, ...] = ()  # YOLOv10's stages that have compact inverted units
    large_kernel: bool = False  # in those


_DEEPEST = ("backbone5", "level4", "level5")
SCALES = {
    "yolov8p": Scale(0.33, 0.125, 1024),  # "pico": ours, for the sample and for CPUs
    "yolov8n": Scale(0.33, 0.25, 1024),
    "yolov8s": Scale(0.33, 0.50, 1024),
    "yolov8m": Scale(0.67, 0.75, 768),
    "yolov8l": Scale(1.00, 1.00, 512),
    "yolov8x": Scale(1.00, 1.25, 512),
    "yolov10p": Scale(0.33, 0.125, 1024, ("level5",), True),
    "yolov10n": Scale(0.33, 0.25, 1024, ("level5",), True),
    "yolov10s": Scale(0.33, 0.50, 1024, ("backbone5", "level5"), True),
    "yolov10m": Scale(0.67, 0.75, 768, _DEEPEST),
    "yolov10b": Scale(0.67, 1.00, 512, (*_DEEPEST, "top_down4")),
    "yolov10l": Scale(1.00, 1.00, 512, (*_DEEPEST, "top_down4")),
    "yolov10x": Scale(1.00, 1.25, 512, (*_DEEPEST, "top_down4", "backbone4")),
}
_TASKS: dict[str, Task] = {"-seg": "segment", "-pose": "pose", "-obb": "obb", "-cls": "classify"}
_ANCHORED = "-anchors"
_NAME = re.compile(rf"(yolov8[a-z])({'|'.join([*_TASKS, _ANCHORED])})?|(yolov10[a-z])")

NAMES_TEXT = (
    "yolov8 and p, n, s, m, l or x, with -seg, -pose, -obb, -cls or -anchors for another head; "
    "or yolov10 and p, n, s, m, b, l or x"
)


def task_of(architecture: str) -> Task | None:
    """None if there is no such architecture."""
    match = _NAME.fullmatch(architecture)
    known = match and (match[1] or match[3]) in SCALES
    return _TASKS.get(match[2], "detect") if match and known else None


def untrained(architecture: str, names: Sequence[str], keypoints: int = 17) -> Network:
    task = task_of(architecture)
    if task is None:
        raise YoloEdgeError(f"There is no architecture {architecture!r}. Use {NAMES_TEXT}.")
    scale, is_v10 = SCALES[architecture.partition("-")[0]], architecture.startswith("yolov10")
    most = 1024 if task == "classify" else scale.max_channels
    p1, p2, p3, p4, p5 = (
        round_up(int(min(channels, most) * scale.width), 8)
        for channels in (64, 128, 256, 512, 1024)
    )
    short, long = round(3 * scale.depth), round(6 * scale.depth)
    layers: list[Layer] = []

    def add(module: nn.Module, *sources: int) -> int:
        layers.append(Layer(module, sources or (PREVIOUS,)))
        return len(layers) - 1

    def plain(inputs: int, outputs: int) -> nn.Module:
        return Conv.new(inputs, outputs, 3, stride=2)

    deep: Callable[[int, int], nn.Module] = decoupled_downsample if is_v10 else plain

    def block(name: str, inputs: int, outputs: int, units: int) -> int:
        c2f = C2f.new(inputs, outputs, units, shortcut=name.startswith("backbone"))
        for index in range(units if name in scale.compact else 0):
            c2f.units[index] = compact_unit(outputs // 2, scale.large_kernel)
        return add(c2f)

    def stage(name: str, downsample: nn.Module, width: int, units: int) -> int:
        add(downsample)
        return block(name, width, width, units)

    def fuse(name: str, resample: nn.Module, skip: int, inputs: int, outputs: int) -> int:
        add(Concat(), add(resample), skip)
        return block(name, inputs, outputs, short)

    add(plain(3, p1))
    stage("backbone2", plain(p1, p2), p2, short)
    backbone3 = stage("backbone3", plain(p2, p3), p3, long)
    backbone4 = stage("backbone4", deep(p3, p4), p4, long)
    stage("backbone5", deep(p4, p5), p5, short)
    if task == "classify":
        add(ClassHead.new(p5, len(names)))
        return Network(layers, names)
    backbone5 = add(SPPF.new(p5))
    if is_v10:
        backbone5 = add(partial_attention(p5))

    top_down4 = fuse("top_down4", nn.Upsample(scale_factor=2), backbone4, p5 + p4, p4)
    level3 = fuse("level3", nn.Upsample(scale_factor=2), backbone3, p4 + p3, p3)
    level4 = fuse("level4", plain(p3, p3), top_down4, p3 + p4, p4)
    level5 = fuse("level5", deep(p4, p4), backbone5, p4 + p5, p5)

    widths, classes = (p3, p4, p5), len(names)
    head: nn.Module
    if is_v10:
        head = DualHead.new(widths, classes)
    elif architecture.endswith(_ANCHORED):
        head = AnchorHead.new(widths, classes)
    else:
        head = DecoupledHead.new(widths, classes, task, keypoints)
    add(head, level3, level4, level5)
    return Network(layers, names)
