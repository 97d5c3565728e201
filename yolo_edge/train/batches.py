"""Examples to tensors, in an order that the seed and the epoch fix."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from yolo_edge.head import Task
from yolo_edge.images import Image
from yolo_edge.train.augment import Augmenter, Example, fill_outline
from yolo_edge.train.objects import Objects, Outline
from yolo_edge.train.team import Team

_MASK_STRIDE = 4


class Targets(NamedTuple):
    """A row for each object in the batch, in pixels."""

    images: Tensor  # which one it is in
    class_ids: Tensor
    boxes: Tensor  # x1, y1, x2, y2; a rotated box as it stands when turned back about its centre
    angles: Tensor
    keypoints: Tensor  # (objects, K, 3)
    masks: Tensor  # (images, rows, columns): each pixel's object, or -1


class Batches:
    def __init__(
        self,
        examples: Augmenter,
        count: int,
        task: Task,
        batch: int,
        seed: int,
        team: Team,
        workers: int,
    ) -> None:
        self._order = _Order(count, batch, seed, team)
        source: Any = examples
        self._loader = DataLoader(
            source,
            batch_sampler=self._order,
            num_workers=workers,
            collate_fn=partial(collate, task=task),
            pin_memory=team.device.type == "cuda",
            persistent_workers=workers > 0,
            worker_init_fn=_one_thread,
        )
        self._device = team.device

    def __len__(self) -> int:
        return len(self._order)

    def of_epoch(self, epoch: int) -> Iterator[tuple[Tensor, Targets]]:
        self._order.epoch = epoch
        for pixels, targets in self._loader:
            moved = (part.to(self._device, non_blocking=True) for part in targets)
            yield network_input(pixels, self._device), Targets(*moved)


class _Order:
    """Every process gets as many batches, all full: the last is topped up from the first."""

    def __init__(self, count: int, batch: int, seed: int, team: Team) -> None:
        self.epoch, self._count, self._seed, self._rank = 0, count, seed, team.rank
        self._shape = (math.ceil(count / batch), team.size, batch // team.size)

    def __len__(self) -> int:
        return self._shape[0]

    def __iter__(self) -> Iterator[list[Any]]:
        shuffled = np.random.default_rng([self._seed, self.epoch]).permutation(self._count)
        for batch in np.resize(shuffled, self._shape)[:, self._rank].tolist():
            yield [(self.epoch, index) for index in batch]


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(0)


def stacked(pictures: Sequence[Image]) -> Tensor:
    """(images, height, width, RGB) bytes."""
    return torch.from_numpy(np.stack([cv2.cvtColor(each, cv2.COLOR_BGR2RGB) for each in pictures]))


def network_input(pixels: Tensor, device: torch.device) -> Tensor:
    """Channels stay last in memory, which both CPU and GPU kernels are faster on."""
    return pixels.to(device, non_blocking=True).permute(0, 3, 1, 2) / 255


def collate(examples: Sequence[Example], task: Task) -> tuple[Tensor, Targets]:
    pictures, parts = zip(*examples, strict=True)
    objects = Objects.joined(parts)
    images = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    outlines = [outline for outline in objects.outlines if outline is not None]
    boxes, angles = objects.boxes.reshape(-1, 4), np.zeros(len(objects))
    if task == "obb":
        rotated = np.array([_rotated_box(outline) for outline in outlines]).reshape(-1, 5)
        boxes, angles = rotated[:, :4], rotated[:, 4]
    masks = np.full(
        (len(parts), *(pictures[0].shape[:2] if task == "segment" else (0, 0))), -1, np.int32
    )
    for index, outline in enumerate(outlines if task == "segment" else ()):
        fill_outline(masks[images[index]], outline, index)
    centres = slice(_MASK_STRIDE // 2, None, _MASK_STRIDE)
    return stacked(pictures), Targets(
        torch.from_numpy(images),
        torch.from_numpy(objects.class_ids),
        torch.from_numpy(boxes).float(),
        torch.from_numpy(angles).float(),
        torch.from_numpy(objects.keypoints).float(),
        torch.from_numpy(masks[:, centres, centres].copy()),
    )


def _rotated_box(outline: Outline) -> list[float]:
    """The longer side is the width, and the angle is in the head's range, -45 to 135 degrees."""
    (x, y), (width, height), degrees = cv2.minAreaRect(outline.astype(np.float32))
    if width < height:
        width, height, degrees = height, width, degrees + 90
    angle = math.radians((degrees + 45) % 180 - 45)
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2, angle]
