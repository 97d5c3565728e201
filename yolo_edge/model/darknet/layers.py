"""The layers that only Darknet has."""

import torch
from torch import Tensor, nn


class Shortcut(nn.Module):
    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, branch: Tensor, skip: Tensor) -> Tensor:
        total: Tensor = self.activation(skip + branch)
        return total


class Route(nn.Module):
    """Join earlier layers, taking from each one of several equal groups of its channels."""

    def __init__(self, groups: int, group: int, widths: list[int]) -> None:
        super().__init__()
        self.groups, self.group, self.widths = groups, group, widths

    def forward(self, *layers: Tensor) -> Tensor:
        parts = [
            layer.split([width] * self.groups, 1)[self.group] if self.groups > 1 else layer
            for layer, width in zip(layers, self.widths, strict=True)
        ]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


class Reorg(nn.Module):
    """Space to depth, with Darknet's indexing: it reads the input as if it were a larger map."""

    def __init__(self, stride: int, channels: int) -> None:
        super().__init__()
        self.stride, self.channels = stride, channels

    def forward(self, x: Tensor) -> Tensor:
        stride, (batch, _, rows, columns) = self.stride, x.shape
        phases = x.reshape(batch, -1, stride, columns, stride).permute(0, 2, 4, 1, 3)
        return phases.reshape(batch, self.channels * stride**2, rows // stride, columns // stride)


class PaddedMaxPool(nn.Module):
    """Darknet pads by size - 1 in all, with the odd pixel at the right and the bottom."""

    def __init__(self, size: int, stride: int) -> None:
        super().__init__()
        self.size, self.stride = size, stride

    def forward(self, x: Tensor) -> Tensor:
        before = (self.size - 1) // 2
        after = max(self.size - self.stride - before, 0)  # inputs are multiples of the stride
        if after > before:  # far below any activation, and still finite in FP16
            x, before = nn.functional.pad(x, [before, after] * 2, value=-1e4), 0
        return nn.functional.max_pool2d(x, self.size, self.stride, before)


class Local(nn.Module):
    """YOLOv1's convolution with weights of its own at every position."""

    def __init__(self, weight: Tensor, bias: Tensor, size: int, stride: int, padding: int) -> None:
        """`weight` is (positions, filters, inputs); `bias` is (filters, rows, columns)."""
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight.mT.contiguous()), nn.Parameter(bias)
        self.size, self.stride, self.padding, self.shape = size, stride, padding, tuple(bias.shape)

    def forward(self, x: Tensor) -> Tensor:
        (_, rows, columns), step = self.shape, self.stride
        x = nn.functional.pad(x, [self.padding] * 4)
        taps = [
            x[:, :, None, top : top + rows * step : step, left : left + columns * step : step]
            for top in range(self.size)
            for left in range(self.size)
        ]
        patches = torch.cat(taps, 2).reshape(x.shape[0], -1, rows * columns).permute(2, 0, 1)
        return (patches @ self.weight).permute(1, 2, 0).reshape(-1, *self.shape) + self.bias
