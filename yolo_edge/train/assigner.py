"""The Task-Aligned Assigner (Feng et al., 2021): which cells learn which object, and how surely."""

from typing import NamedTuple

import torch
from torch import Tensor

from yolo_edge.train.batches import Targets
from yolo_edge.train.cells import Cells
from yolo_edge.train.overlaps import centres_of, complete_iou, probabilistic_iou, sizes_of, turned

ALPHA, BETA = 0.5, 6.0

_TINY = 1e-9


class Assignment(NamedTuple):
    """A row for each positive cell."""

    images: Tensor
    cells: Tensor
    objects: Tensor
    weights: Tensor  # its soft target


@torch.no_grad()
def assign(found: Cells, targets: Targets, top: int) -> Assignment:
    """Only the pairs of an object and a cell inside it are ever scored."""
    inside = _inside(found, targets)
    objects, cells = inside.nonzero(as_tuple=True)
    images = targets.images[objects]
    channels = found.channels[images, cells]
    boxes, wanted = found.boxes(channels, cells), targets.boxes[objects]
    if found.head.task == "obb":
        overlaps = probabilistic_iou(wanted, targets.angles[objects], boxes, channels[:, -1])
    else:
        overlaps = complete_iou(wanted, boxes)
    overlaps = overlaps.clamp(min=0)
    scores = found.scores[images, cells, targets.class_ids[objects]].sigmoid()
    alignment = scores**ALPHA * overlaps**BETA

    table = alignment.new_zeros(inside.shape).index_put_((objects, cells), alignment)
    best = table.topk(min(top, table.shape[1])).indices
    chosen = torch.zeros_like(inside).scatter_(1, best, True)[objects, cells]

    # A cell that several objects chose goes to whichever object around it its box overlaps most.
    slots, count = images * inside.shape[1] + cells, found.scores[..., 0].numel()
    claims = _per_group(chosen.long(), slots, count, "sum")
    numbers = torch.arange(len(slots), device=slots.device)
    leading = numbers.where(overlaps == _per_group(overlaps, slots, count, "amax"), len(slots))
    chosen = chosen.where(claims < 2, numbers == _per_group(leading, slots, count, "amin"))

    objects, alignment, overlaps = objects[chosen], alignment[chosen], overlaps[chosen]
    most = (_per_group(values, objects, len(inside), "amax") for values in (overlaps, alignment))
    weights = alignment * next(most) / (next(most) + _TINY)
    return Assignment(images[chosen], cells[chosen], objects, weights)


def _inside(found: Cells, targets: Targets) -> Tensor:
    """(objects, cells). A thin object is widened to the second stride, to hold a few cells."""
    strides = found.head.strides
    sizes = sizes_of(targets.boxes).clamp(min=strides[min(1, len(strides) - 1)])
    offsets = found.centres - centres_of(targets.boxes)[:, None]
    if found.head.task == "obb":
        offsets = turned(offsets, -targets.angles[:, None])
    within: Tensor = offsets.abs_() < sizes[:, None] / 2
    return within[..., 0] & within[..., 1]


def _per_group(values: Tensor, groups: Tensor, count: int, reduction: str) -> Tensor:
    """For each value, the reduction over its group."""
    reduced = values.new_zeros(count).scatter_reduce_(
        0, groups, values, reduction, include_self=False
    )
    return reduced[groups]
