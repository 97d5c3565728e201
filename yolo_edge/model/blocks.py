"""Building blocks. Each takes its finished children, so no width is assumed anywhere."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Conv(nn.Module):
    """Convolution, normalisation, activation."""

    def __init__(self, conv: nn.Conv2d, norm: nn.Module, activation: nn.Module) -> None:
        super().__init__()
        self.conv, self.norm, self.activation = conv, norm, activation

    @classmethod
    def new(cls, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> Conv:
        conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        return cls(conv, nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03), nn.SiLU())

    def forward(self, x: Tensor) -> Tensor:
        activated: Tensor = self.activation(self.norm(self.conv(x)))
        return activated


class Bottleneck(nn.Module):
    def __init__(self, first: nn.Module, second: nn.Module, shortcut: bool) -> None:
        super().__init__()
        self.first, self.second, self.shortcut = first, second, shortcut

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.second(self.first(x))
        return x + y if self.shortcut else y


class C2f(nn.Module):
    """Split in two, run one part through a chain of units, and merge every intermediate."""

    def __init__(
        self, expand: nn.Module, widths: Sequence[int], units: Sequence[nn.Module], merge: nn.Module
    ) -> None:
        super().__init__()
        self.expand, self.widths = expand, list(widths)
        self.units, self.merge = nn.ModuleList(units), merge

    @classmethod
    def new(cls, inputs: int, outputs: int, depth: int, shortcut: bool) -> C2f:
        half = outputs // 2
        units = [
            Bottleneck(Conv.new(half, half, 3), Conv.new(half, half, 3), shortcut)
            for _ in range(depth)
        ]
        merge = Conv.new((2 + depth) * half, outputs)
        return cls(Conv.new(inputs, 2 * half), (half, half), units, merge)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.expand(x).split(self.widths, 1))
        for unit in self.units:
            parts.append(unit(parts[-1]))
        merged: Tensor = self.merge(torch.cat(parts, 1))
        return merged


class SPPF(nn.Module):
    """Three chained max-pools, which see as far as 5x5, 9x9 and 13x13 windows would."""

    def __init__(self, reduce: nn.Module, pool: nn.Module, merge: nn.Module) -> None:
        super().__init__()
        self.reduce, self.pool, self.merge = reduce, pool, merge

    @classmethod
    def new(cls, width: int) -> SPPF:
        half = width // 2
        return cls(Conv.new(width, half), nn.MaxPool2d(5, 1, 2), Conv.new(4 * half, width))

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.reduce(x)]
        for _ in range(3):
            parts.append(self.pool(parts[-1]))
        merged: Tensor = self.merge(torch.cat(parts, 1))
        return merged


class Concat(nn.Module):
    def forward(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, 1)
