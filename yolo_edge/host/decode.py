"""Raw heads to final boxes. `plugins/candidate.cuh` does the same arithmetic on the GPU.

Whatever needs `exp` or `sin` is computed in float64 and rounded once: NumPy's and CUDA's float32
versions differ in the last bit, which is enough to flip a suppression.
"""

from __future__ import annotations  # or inner functions evaluate theirs for each frame

import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Rows
from yolo_edge.head import Head
from yolo_edge.host.candidates import DENSE, Branches, Candidates
from yolo_edge.host.nms import survivors
from yolo_edge.host.overlap import rotated_clashes, upright_clashes
from yolo_edge.pipeline import RawHeads
from yolo_edge.thresholds import Thresholds

_OUTWARDS = np.array([-1.0, -1.0, 1.0, 1.0])
_TRIED_PER_RESULT, _LEAST_TRIED = 5, 256


def decode(maps: RawHeads, head: Head, thresholds: Thresholds, branches: Branches = DENSE) -> Rows:
    """Rows in network pixels, with extras. Ties go by level, row, column and class."""
    bar = thresholds.bar(head)
    found = Candidates(maps, head, bar, branches)
    scores = found.scores
    if head.nms or thresholds.agnostic:
        owners, class_ids = np.arange(len(scores)), scores.argmax(1)
    else:  # an NMS-free head gives a box once for each class that passes
        owners, class_ids = np.nonzero(scores > bar)
    best = scores[owners, class_ids]
    order = (-best).argsort(kind="stable")
    if thresholds.classes is not None:
        order = order[np.isin(class_ids[order], thresholds.classes)]
    if not head.nms:
        order = order[: min(thresholds.max_det, found.cell_count)]
    if not len(order):
        return np.empty((0, 6 + head.extras), np.float32)

    def rows_of(some: NDArray[np.intp]) -> Rows:
        return _rows(found, owners[some], class_ids[some], best[some], head, thresholds)

    # NMS goes best first, so if the best candidates fill `max_det`, the rest need no boxes.
    likely = max(_LEAST_TRIED, _TRIED_PER_RESULT * thresholds.max_det)
    if len(order) > 2 * likely and len(rows := rows_of(order[:likely])) == thresholds.max_det:
        return rows
    return rows_of(order)


def _rows(
    found: Candidates,
    owners: NDArray[np.intp],
    class_ids: NDArray[np.intp],
    best: NDArray[np.float32],
    head: Head,
    thresholds: Thresholds,
) -> Rows:
    channels, places = found.channels(owners), found.places(owners)
    bins, extras = channels[:, : 4 * head.bins], channels[:, 4 * head.bins :]
    angles = extras[:, 0] if head.task == "obb" else None
    boxes = _boxes(bins, places, head.bins, angles)
    kept: NDArray[np.int64] | slice = slice(None)
    if head.nms:
        iou = thresholds.iou_for(head)
        clashes = (
            upright_clashes(boxes, iou) if angles is None else rotated_clashes(boxes, angles, iou)
        )
        groups = None if thresholds.agnostic else class_ids
        kept = survivors(len(boxes), clashes, groups, thresholds.max_det)

    best, extras = best[kept], extras[kept]
    rows = np.empty((len(best), 6 + head.extras), np.float32)
    rows[:, :4], rows[:, 5] = boxes[kept], class_ids[kept]
    rows[:, 4] = _sigmoid(best) if head.logits else best
    rows[:, 6:] = _keypoints(extras, places[kept]) if head.task == "pose" else extras
    return rows


def _boxes(
    bins: NDArray[np.float32],
    places: NDArray[np.float64],
    count: int,
    angles: NDArray[np.float32] | None,
) -> NDArray[np.float32]:
    """With angles, the box as it would stand if turned back about its own centre."""
    sides = np.ascontiguousarray(bins.reshape(-1, count).T, np.float64)  # long rows are faster
    if count == 1:
        distances = sides[0]
    else:
        sides -= sides.max(0)
        weights = np.exp(sides, out=sides)
        total = weights.sum(0)
        # Not a matrix product: BLAS's idle threads would spin on the cores that inference needs.
        weights *= np.arange(count)[:, None]
        distances = weights.sum(0) / total
    reach = distances.reshape(-1, 4) * _OUTWARDS
    if angles is not None:
        x, y = ((reach[:, :2] + reach[:, 2:]) / 2).T
        cos, sin = np.cos(angles, dtype=np.float64), np.sin(angles, dtype=np.float64)
        reach += np.stack([x * cos - y * sin - x, x * sin + y * cos - y] * 2, 1)
    corners: NDArray[np.float64] = (places[:, :4] + reach) * places[:, 4:]
    return corners.astype(np.float32)


def _keypoints(extras: NDArray[np.float32], places: NDArray[np.float64]) -> NDArray[np.float64]:
    points = extras.reshape(len(extras), extras.shape[1] // 3, 3).astype(np.float64)
    points[..., :2] = (places[:, None, :2] + points[..., :2]) * places[:, None, 4:]
    points[..., 2] = _sigmoid(points[..., 2])
    return points.reshape(extras.shape)


def _sigmoid(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    probabilities: NDArray[np.float64] = np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
    return probabilities
