"""One table of raw heads, for the host NMS, the kernels on the host, and the GPU."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from yolo_edge.head import Head
from yolo_edge.thresholds import Thresholds

SHAPE = (64, 96)


@dataclass
class Case:
    head: Head
    shape: tuple
    maps: list  # channels last, holding only values that float16 can
    thresholds: Thresholds

    def laid_out(self, dtype, channels_last):
        if not channels_last:
            return [np.ascontiguousarray(m.transpose(0, 3, 1, 2), dtype) for m in self.maps]
        # The padding wins every comparison, so reading it cannot go unnoticed.
        paddings = [[(0, 0)] * 3 + [(0, -m.shape[3] % 8)] for m in self.maps]
        pairs = zip(self.maps, paddings, strict=True)
        return [np.pad(m, padding, constant_values=99).astype(dtype) for m, padding in pairs]


def head_of(classes, strides=(8, 16, 32), bins=16, **traits):
    return Head(tuple(f"class {index}" for index in range(classes)), strides, bins, **traits)


def placed(*objects, **thresholds):
    """Each object is (level, row, column, class, logit, distances to its four sides)."""
    head = head_of(3, bins=1)
    maps = []
    for stride in head.strides:
        grid = (1, SHAPE[0] // stride, SHAPE[1] // stride)
        maps += [np.full((*grid, 3), -20, np.float32), np.ones((*grid, 4), np.float32)]
    for level, row, column, class_id, logit, distances in objects:
        maps[2 * level][0, row, column, class_id] = logit
        maps[2 * level + 1][0, row, column] = distances
    return Case(head, SHAPE, maps, Thresholds(**thresholds))


def noisy(head, shape=SHAPE, mean=-3, step=None, seed=0, **thresholds):
    random, maps = np.random.default_rng(seed), []
    for stride in head.strides:
        grid = (1, shape[0] // stride, shape[1] // stride)
        logits = random.normal(mean, 1.5, (*grid, len(head.names)))
        logits = np.round(logits / step) * step if step else logits
        maps.append(logits if head.logits else 1 / (1 + np.exp(-logits)))
        size = (*grid, 4 * head.bins)
        sides = random.normal(0, 2, size) if head.bins > 1 else random.uniform(-1, 6, size)
        maps.append(np.concatenate([sides, random.normal(0, 2, (*grid, head.extras))], 3))
    exact = [values.astype(np.float16).astype(np.float32) for values in maps]
    return Case(head, shape, exact, Thresholds(**thresholds))


WIDE = (3, 3, 3, 3)
NEIGHBOURS = [(0, 3, 3, 0, 2, WIDE), (0, 3, 4, 1, 1, WIDE)]  # IoU 5/7
CASES = {
    "empty": placed(),
    "single": placed((1, 2, 3, 2, 1.5, (1, 2, 0.5, 1))),
    "tied cells": placed((0, 3, 4, 0, 1, WIDE), (0, 3, 3, 0, 1, WIDE), (1, 0, 0, 0, 1, WIDE)),
    "tied classes": placed((0, 3, 3, 2, 1, WIDE), (0, 3, 3, 1, 1, WIDE)),
    "signed zeros tie": placed((0, 3, 3, 0, -0.0, WIDE), (0, 3, 4, 0, 0.0, WIDE)),
    "score equal to conf": placed((0, 1, 1, 0, 0, WIDE), conf=0.5),
    "iou equal to the limit": placed(
        (0, 3, 3, 0, 2, (1, 1, 2, 1)), (0, 3, 4, 0, 1, (1, 1, 2, 1)), iou=0.5
    ),
    "the suppressed do not suppress": placed(*[(0, 3, 3 + n, 0, 3 - n, WIDE) for n in range(3)]),
    "classes keep apart": placed(*NEIGHBOURS),
    "agnostic": placed(*NEIGHBOURS, agnostic=True),
    "filtered before suppression": placed(*NEIGHBOURS, agnostic=True, classes=(1,)),
    "no class wanted": placed(*NEIGHBOURS, classes=()),
    "boxes without area": placed((0, 1, 1, 0, 1, (0,) * 4), (0, 1, 2, 0, 1, (1, 0, -1, 0))),
    "conf 1": placed((0, 1, 1, 0, 60000, WIDE), conf=1),
    "random": noisy(head_of(5)),
    "one class": noisy(head_of(1), mean=0, iou=0.5),
    "many ties": noisy(head_of(5), mean=-1, step=1, iou=0.4),
    "max_det": noisy(head_of(5), mean=0, max_det=33),
    "conf 0 and iou 1": noisy(head_of(3), conf=0, iou=1, max_det=10**12),
    "iou 0": noisy(head_of(3), conf=0.01, iou=0),
    "four levels": noisy(head_of(13, (8, 16, 32, 64), bins=7), (128, 64), classes=(0, 4, 12)),
    "masks": noisy(head_of(3, task="segment", extras=32)),
    "keypoints": noisy(head_of(1, task="pose", extras=15), mean=-1),
    "rotated": noisy(head_of(2, task="obb", extras=1), (128, 160), -1, 0.5, iou=0.5),
    "rotated, iou 0": noisy(head_of(2, bins=1, task="obb", extras=1), iou=0),
    "rotated, iou 1": noisy(head_of(2, bins=1, task="obb", extras=1), iou=1),
    "anchors": noisy(head_of(4, (16, 16, 16, 8, 8, 8, 32, 32, 32), 1, logits=False), step=0.5),
    "nms-free": noisy(head_of(40, bins=1, nms=False), step=0.5, max_det=100),
    "nms-free, one class": noisy(head_of(5, bins=1, nms=False), mean=-1, classes=(3,)),
    "nms-free, agnostic": noisy(head_of(5, bins=1, nms=False), mean=-1, agnostic=True),
    "nms-free, every pair": noisy(
        head_of(80, bins=1, nms=False, task="pose", extras=6), conf=0, max_det=10**6
    ),
    "every cell": noisy(head_of(80), (640, 640), conf=0.001),
    "every cell, to the last": noisy(
        head_of(80), (640, 640), step=0.25, conf=0.001, iou=0.3, agnostic=True, max_det=8400
    ),
}


def brute_force(case):
    """The specification, in plain Python floats."""
    head, wanted, candidates = case.head, case.thresholds, []
    for scores, boxes, stride in zip(case.maps[::2], case.maps[1::2], head.strides, strict=True):
        for row, column in np.ndindex(scores.shape[1:3]):
            raw = scores[0, row, column].tolist()
            every_class = not head.nms and not wanted.agnostic
            for class_id in range(len(raw)) if every_class else [raw.index(max(raw))]:
                score = _sigmoid(raw[class_id]) if head.logits else raw[class_id]
                if score > wanted.conf and (wanted.classes is None or class_id in wanted.classes):
                    centre = complex(column + 0.5, row + 0.5)
                    box, extras = _decoded(boxes[0, row, column], centre, stride, head)
                    candidates.append([*box, score, class_id, *extras])

    kept, most = [], min(wanted.max_det, head.cell_count(case.shape))
    overlap, limit = _prob_iou if head.task == "obb" else _iou, wanted.iou_for(head)
    for candidate in sorted(candidates, key=lambda row: -row[4]):
        rivals = (row for row in kept if head.nms and (wanted.agnostic or row[5] == candidate[5]))
        if len(kept) < most and not any(overlap(row, candidate) > limit for row in rivals):
            kept.append(candidate)
    return np.array(kept).reshape(-1, 6 + head.extras)


def _decoded(channels, centre, stride, head):
    left, top, right, bottom = map(_distance, channels[: 4 * head.bins].reshape(4, -1))
    extras = channels[4 * head.bins :].tolist()
    turn = cmath.exp(1j * extras[0]) if head.task == "obb" else 1
    middle = (centre + complex(right - left, bottom - top) / 2 * turn) * stride
    half = complex(left + right, top + bottom) / 2 * stride
    low, high = middle - half, middle + half
    if head.task == "pose":
        for at in range(0, len(extras), 3):
            point = (centre + complex(*extras[at : at + 2])) * stride
            extras[at : at + 3] = point.real, point.imag, _sigmoid(extras[at + 2])
    return [low.real, low.imag, high.real, high.imag], extras


def _sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def _prob_iou(a, b):
    def gaussian(row):
        low, high, cos, sin = np.array(row[:2]), np.array(row[2:4]), np.cos(row[6]), np.sin(row[6])
        turn = np.array([[cos, -sin], [sin, cos]])
        return (low + high) / 2, turn @ np.diag((high - low) ** 2 / 12 + 1e-3) @ turn.T

    (first, p), (second, q), det = gaussian(a), gaussian(b), np.linalg.det
    distance = (first - second) @ np.linalg.inv((p + q) / 2) @ (first - second) / 8
    distance += np.log(det((p + q) / 2) / np.sqrt(det(p) * det(q))) / 2
    return max(1 - math.sqrt(max(-math.expm1(-distance), 0)), 1e-300)  # Gaussians always overlap


def _distance(bins):
    if len(bins) == 1:
        return float(bins[0])
    weights = [math.exp(logit) for logit in bins.tolist()]
    return sum(index * weight for index, weight in enumerate(weights)) / sum(weights)


def _iou(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return 0
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return width * height / (areas - width * height)
