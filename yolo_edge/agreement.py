"""How closely one model's detections match another's, without labels."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Detections, Rows
from yolo_edge.head import Task
from yolo_edge.thresholds import Thresholds

DEFAULT_CONF = 0.1
MATCH_IOU = 0.5

_MASK_GRID = (8, 8)
_KEYPOINT_SLACK = 0.1  # of the box's size: about COCO's allowance for a shoulder


def collecting(conf: float = DEFAULT_CONF) -> Thresholds:
    """Thresholds to collect both sides with: lower, so a score just under `conf` still matches."""
    return Thresholds(conf=conf / 4)


def sketch(found: Detections) -> Rows:
    """All that `agreement` needs, small enough to keep: rows, then each task's own columns."""
    if found.masks is not None:
        details = np.zeros((len(found), _MASK_GRID[0] * _MASK_GRID[1]), np.float32)
        for index, (left, top, right, bottom) in enumerate(np.ceil(found.boxes).astype(int)):
            if (inside := found.masks[index, top:bottom, left:right].astype(np.float32)).size:
                details[index] = cv2.resize(inside, _MASK_GRID, interpolation=cv2.INTER_AREA).flat
    elif found.keypoints is not None:
        details = found.keypoints.reshape(len(found), 3 * found.keypoints.shape[1])
    elif found.rotated is not None:
        details = found.rotated[:, 2:]
    else:
        return found.to_rows()
    return np.column_stack([found.to_rows(), details])


def agreement(
    pairs: Iterable[tuple[Rows, Rows]], task: Task = "detect", conf: float = DEFAULT_CONF
) -> float:
    """From 0 to 1, over (reference, found) sketches of frames; 1 only if the two are the same.

    Detections of one class are paired by overlap. A pair earns its lower score times its likeness,
    out of its higher score; one left over earns nothing out of its score. Only those with a score
    of `conf` or more, on either side, count.
    """
    earned = possible = 0.0
    for reference, found in pairs:
        if len(reference) and len(found):
            overlaps = _iou(reference[:, :4], found[:, :4])
            overlaps[reference[:, 5, None] != found[:, 5]] = 0
            rows, columns = np.nonzero(overlaps >= MATCH_IOU)
            these, those = reference[rows], found[columns]
            likeness = _likeness(these, those, overlaps[rows, columns], task)
            worth = np.minimum(these[:, 4], those[:, 4]) * likeness
            stake = np.maximum(these[:, 4], those[:, 4])
            free_here, free_there = np.ones(len(reference), bool), np.ones(len(found), bool)
            for pair in np.argsort(-worth, kind="stable"):
                if stake[pair] >= conf and free_here[rows[pair]] and free_there[columns[pair]]:
                    free_here[rows[pair]] = free_there[columns[pair]] = False
                    earned += float(worth[pair])
                    possible += float(stake[pair])
            reference, found = reference[free_here], found[free_there]
        left_over = np.concatenate([reference[:, 4], found[:, 4]])
        possible += float(left_over[left_over >= conf].sum())
    return earned / possible if possible else 1.0


def _likeness(
    these: Rows, those: Rows, overlaps: NDArray[np.float32], task: Task
) -> NDArray[np.float32]:
    """The boxes' IoU; where the task has more to compare, up to half is lost for that."""
    first, second = these[:, 6:], those[:, 6:]
    if task == "segment":
        alike = (np.minimum(first, second).sum(1) + 1) / (np.maximum(first, second).sum(1) + 1)
    elif task == "pose":
        areas = (these[:, 2:4] - these[:, :2]).prod(1, keepdims=True) + 1
        gaps = np.square(first - second)
        near = np.exp(-(gaps[:, 0::3] + gaps[:, 1::3]) / (2 * _KEYPOINT_SLACK**2 * areas))
        seen = np.minimum(first, second)[:, 2::3], np.maximum(first, second)[:, 2::3]
        alike = ((near * seen[0]).sum(1) + 1e-3) / (seen[1].sum(1) + 1e-3)
    elif task == "obb":
        alike = 1 - np.abs(_stretch(first) - _stretch(second)) / 2
    else:
        return overlaps
    likeness: NDArray[np.float32] = overlaps * (1 + alike) / 2
    return likeness


def _stretch(boxes: NDArray[np.float32]) -> NDArray[np.complex64]:
    """How elongated and which way, the same however the width, height and angle are named."""
    width, height, angle = np.square(boxes[:, 0]), np.square(boxes[:, 1]), boxes[:, 2]
    stretch: NDArray[np.complex64] = (width - height) / (width + height + 1) * np.exp(2j * angle)
    return stretch


def _iou(these: NDArray[np.float32], those: NDArray[np.float32]) -> NDArray[np.float32]:
    # Grown by half a pixel, so that boxes clipped to a line at the frame's edge still match.
    grow = np.array([-0.5, -0.5, 0.5, 0.5], np.float32)
    first, second = (these + grow)[:, None], (those + grow)[None]
    low, high = np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]
    shared = np.maximum(high - low, 0).prod(-1)
    areas = sum(np.abs(box[..., 2:] - box[..., :2]).prod(-1) for box in (first, second))
    same = (first == second).all(-1)  # even inside out, as an untrained head can give them
    return np.where(same, np.float32(1), shared / np.maximum(areas - shared, 1e-6))
