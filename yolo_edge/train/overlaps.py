"""Differentiable measures of how well two boxes agree, row by row."""

import math

import torch
from torch import Tensor

_TINY = 1e-7


def iou(these: Tensor, those: Tensor) -> Tensor:
    extent = torch.minimum(these[:, 2:], those[:, 2:]) - torch.maximum(these[:, :2], those[:, :2])
    shared = extent.clamp(min=0).prod(1)
    return shared / (sizes_of(these).prod(1) + sizes_of(those).prod(1) - shared + _TINY)


def complete_iou(these: Tensor, those: Tensor) -> Tensor:
    """CIoU (Zheng et al., 2020): less the centres' distance and the shapes' difference."""
    plain = iou(these, those)
    hull = torch.maximum(these[:, 2:], those[:, 2:]) - torch.minimum(these[:, :2], those[:, :2])
    apart = (centres_of(these) - centres_of(those)).square().sum(1) / (hull.square().sum(1) + _TINY)
    slopes = [torch.atan(s[:, 0] / (s[:, 1] + _TINY)) for s in map(sizes_of, (these, those))]
    unlike = 4 / math.pi**2 * (slopes[0] - slopes[1]).square()
    return plain - apart - unlike * (unlike / (1 - plain + unlike + _TINY)).detach()


def probabilistic_iou(
    these: Tensor, these_angles: Tensor, those: Tensor, those_angles: Tensor, floor: float = 0
) -> Tensor:
    """ProbIoU (Llerena et al., 2021), of boxes as Gaussians. `floor` adds to each variance."""
    first, second = _gaussian(these, these_angles, floor), _gaussian(those, those_angles, floor)
    xx, yy, xy = (a + b for a, b in zip(first[:3], second[:3], strict=True))
    dx, dy = (centres_of(these) - centres_of(those)).unbind(1)
    determinant = xx * yy - xy * xy
    offset = (yy * dx * dx + xx * dy * dy - 2 * xy * dx * dy) / (4 * (determinant + _TINY))
    spread = torch.log(determinant / (4 * (first[3] * second[3]).sqrt() + _TINY) + _TINY) / 2
    return 1 - (1 - torch.exp(-(offset + spread).clamp(_TINY, 100)) + _TINY).sqrt()


def sizes_of(boxes: Tensor) -> Tensor:
    return boxes[:, 2:] - boxes[:, :2]


def centres_of(boxes: Tensor) -> Tensor:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def turned(points: Tensor, angles: Tensor) -> Tensor:
    """Clockwise on screen, about the origin."""
    (x, y), cos, sin = points.unbind(-1), angles.cos(), angles.sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos], -1)


def _gaussian(boxes: Tensor, angles: Tensor, floor: float) -> tuple[Tensor, ...]:
    """The covariance's xx, yy and xy, and its determinant."""
    along, across = (sizes_of(boxes).square() / 12 + floor).unbind(1)
    cos, sin = angles.cos(), angles.sin()
    xx, yy = along * cos * cos + across * sin * sin, along * sin * sin + across * cos * cos
    return xx, yy, (along - across) * cos * sin, (along * across).clamp(min=_TINY**2)
