"""Anchor-free and classification heads. They end at raw maps: decoding belongs to the runtime."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from yolo_edge.model.blocks import Conv, conv_of


class HeadModule(nn.Module):
    """A network's last layer. `traits` are the fields of `Head` that its outputs do not show."""

    traits: dict[str, Any]


class DecoupledHead(HeadModule):
    """Anchor-free: per level, one branch of class logits and one of distance bins (DFL)."""

    def __init__(
        self,
        scores: Sequence[nn.Module],
        boxes: Sequence[nn.Module],
        extras: Sequence[nn.Module] = (),
        prototypes: nn.Module | None = None,
        **traits: Any,
    ) -> None:
        super().__init__()
        self.scores, self.boxes = nn.ModuleList(scores), nn.ModuleList(boxes)
        self.extras, self.prototypes, self.traits = nn.ModuleList(extras), prototypes, traits
        if extras:
            last = [module for module in extras[0].modules() if isinstance(module, nn.Conv2d)][-1]
            self.traits["extras"] = last.out_channels

    @classmethod
    def new(cls, widths: Sequence[int], classes: int, bins: int = 16) -> DecoupledHead:
        def branches(hidden: int, outputs: int) -> list[nn.Module]:
            return [
                nn.Sequential(
                    Conv.new(width, hidden, 3),
                    Conv.new(hidden, hidden, 3),
                    nn.Conv2d(hidden, outputs, 1),
                )
                for width in widths
            ]

        return cls(
            branches(max(widths[0], min(classes, 100)), classes),
            branches(max(widths[0] // 4, 4 * bins, 16), 4 * bins),
        )

    def forward(self, *levels: Tensor) -> list[Tensor]:
        outputs = []
        for index, level in enumerate(levels):
            scores, boxes = self.scores[index](level), self.boxes[index](level)
            if self.extras:
                boxes = torch.cat([boxes, self.extras[index](level)], 1)
            outputs += [scores, boxes]
        return outputs if self.prototypes is None else [*outputs, self.prototypes(*levels)]


class Prototypes(nn.Module):
    """Mask prototypes from the finest level. YOLO26 first adds the coarser ones to it."""

    def __init__(self, body: nn.Module, coarser: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.body, self.coarser = body, nn.ModuleList(coarser)

    def forward(self, finest: Tensor, *levels: Tensor) -> Tensor:
        for index, refine in enumerate(self.coarser):
            finest = finest + nn.functional.interpolate(refine(levels[index]), None, 2 << index)
        prototypes: Tensor = self.body(finest)
        return prototypes


class SigmoidAngle(nn.Module):
    """Before YOLO26, an angle is squeezed into -45 to 135 degrees."""

    def forward(self, x: Tensor) -> Tensor:
        return (x.sigmoid() - 0.25) * math.pi


def keypoint_conv(last: nn.Conv2d, numbers: int, from_corner: bool) -> nn.Conv2d:
    """A pose branch's last convolution, made to give keypoints as `Head` defines them.

    Before YOLO26 they are measured `from_corner` of the cell, in half strides. With 2 `numbers`
    per keypoint there is no visibility, and every one counts as seen.
    """
    assert last.bias is not None
    weight, bias = last.weight.data.unflatten(0, (-1, numbers)), last.bias.data.view(-1, numbers)
    weight = nn.functional.pad(weight, (0, 0, 0, 0, 0, 0, 0, 3 - numbers))
    bias = nn.functional.pad(bias, (0, 3 - numbers), value=20)
    if from_corner:
        weight[:, :2] *= 2
        bias[:, :2] = 2 * bias[:, :2] - 0.5
    return conv_of(weight.flatten(0, 1), bias.flatten())


class ClassHead(HeadModule):
    """A convolution, the mean over the map, and a linear layer as a 1x1 convolution."""

    def __init__(self, conv: nn.Module, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.conv, self.linear = conv, conv_of(weight[:, :, None, None], bias)
        self.traits = {"task": "classify", "logits": False, "nms": False, "resize": "crop"}

    def forward(self, x: Tensor) -> list[Tensor]:
        return [self.linear(nn.functional.adaptive_avg_pool2d(self.conv(x), 1)).softmax(1)]
