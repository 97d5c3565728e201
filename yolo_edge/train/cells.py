"""A head's maps as one row per cell, and the boxes that they stand for."""

from collections.abc import Sequence

import torch
from torch import Tensor

from yolo_edge.head import Head
from yolo_edge.train.overlaps import turned


class Cells:
    def __init__(self, maps: Sequence[Tensor], head: Head) -> None:
        """`scores` and `channels` are (images, cells, ...), in full precision."""
        self.head = head
        self.scores, self.channels = (
            torch.cat(
                [level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps[first::2]], 1
            ).float()
            for first in (0, 1)
        )
        places = []
        for level, stride in zip(maps[::2], head.strides, strict=True):
            rows, columns = (
                torch.arange(side, device=level.device) + 0.5 for side in level.shape[2:]
            )
            y, x = torch.cartesian_prod(rows, columns).unbind(1)
            places.append(torch.stack([x, y, torch.ones_like(x)], 1) * stride)
        self.centres, self.strides = torch.cat(places).split([2, 1], 1)  # in pixels
        self.size = [side * head.strides[0] for side in maps[0].shape[:1:-1]]  # width, height

    def distances(self, channels: Tensor) -> Tensor:
        """In strides, from rows of `channels`."""
        bins = self.head.bins
        if bins == 1:
            return channels[:, :4]
        weights: Tensor = channels[:, : 4 * bins].unflatten(1, (4, bins)).softmax(2)
        return (weights * torch.arange(bins, device=channels.device)).sum(2)

    def boxes(self, channels: Tensor, cells: Tensor) -> Tensor:
        """In pixels. A rotated box is as it stands when turned back about its own centre."""
        before, after = (self.distances(channels) * self.strides[cells]).chunk(2, 1)
        offset, half = (after - before) / 2, (after + before) / 2
        if self.head.task == "obb":
            offset = turned(offset, channels[:, -1])
        centres = self.centres[cells] + offset
        return torch.cat([centres - half, centres + half], 1)
