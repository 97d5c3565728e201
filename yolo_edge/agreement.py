"""How closely one model's detections match another's, without labels."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Detections
from yolo_edge.thresholds import Thresholds

DEFAULT_CONF = 0.1
MATCH_IOU = 0.5


def collecting(conf: float = DEFAULT_CONF) -> Thresholds:
    """Thresholds to collect both sides with: lower, so a score just under `conf` still matches."""
    return Thresholds(conf=conf / 4)


def agreement(pairs: Iterable[tuple[Detections, Detections]], conf: float = DEFAULT_CONF) -> float:
    """From 0 to 1, over (reference, found) pairs of frames; 1 only if the two are the same.

    Detections of one class are paired by overlap. A pair earns its lower score times its IoU,
    out of its higher score; one left over earns nothing out of its score. Only those with a
    score of `conf` or more, on either side, count.
    """
    earned = possible = 0.0
    for reference, found in pairs:
        overlaps = _iou(reference.boxes, found.boxes)
        overlaps[reference.class_ids[:, None] != found.class_ids] = 0
        rows, columns = np.nonzero(overlaps >= MATCH_IOU)
        scores = np.stack([reference.scores[rows], found.scores[columns]])
        worth, stake = scores.min(0) * overlaps[rows, columns], scores.max(0)
        free_reference, free_found = np.ones(len(reference), bool), np.ones(len(found), bool)
        for pair in np.argsort(-worth, kind="stable"):
            if stake[pair] >= conf and free_reference[rows[pair]] and free_found[columns[pair]]:
                free_reference[rows[pair]] = free_found[columns[pair]] = False
                earned += float(worth[pair])
                possible += float(stake[pair])
        left_over = np.concatenate([reference.scores[free_reference], found.scores[free_found]])
        possible += float(left_over[left_over >= conf].sum())
    return earned / possible if possible else 1.0


def _iou(these: NDArray[np.float32], those: NDArray[np.float32]) -> NDArray[np.float32]:
    # Grown by half a pixel, so that boxes clipped to a line at the frame's edge still match.
    grow = np.array([-0.5, -0.5, 0.5, 0.5], np.float32)
    first, second = (these + grow)[:, None], (those + grow)[None]
    low, high = np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]
    shared = np.maximum(high - low, 0).prod(-1)
    areas = sum((boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (first, second))
    overlaps: NDArray[np.float32] = shared / (areas - shared)
    return overlaps
