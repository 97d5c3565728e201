"""Raw heads to final boxes. `plugins/candidate.cuh` does the same arithmetic on the GPU.

Whatever needs `exp` or `sin` is computed in float64 and rounded once: NumPy's and CUDA's float32
versions differ in the last bit, which is enough to flip a suppression.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Rows
from yolo_edge.head import Head
from yolo_edge.host.nms import survivors
from yolo_edge.host.overlap import rotated_clashes, upright_clashes
from yolo_edge.pipeline import RawHeads
from yolo_edge.thresholds import Thresholds

_OUTWARDS = np.array([-1.0, -1.0, 1.0, 1.0])

# Per level, the cells to decode, numbered along its rows.
Cells = Sequence[NDArray[np.intp]]
BinsReader = Callable[[RawHeads, Cells], Sequence[NDArray[np.float32]]]


def dense_bins(maps: RawHeads, cells: Cells) -> list[NDArray[np.float32]]:
    levels = zip(maps[1::2], cells, strict=True)
    return [boxes.reshape(-1, boxes.shape[-1])[chosen] for boxes, chosen in levels]


def decode(
    maps: RawHeads, head: Head, thresholds: Thresholds, read_bins: BinsReader = dense_bins
) -> Rows:
    """Rows in network pixels, with extras. Ties go by level, row, column and class."""
    bar = thresholds.bar(head)
    cells, scores, places = _passing_cells(maps, head, bar)
    if not len(scores):
        return np.empty((0, 6 + head.extras), np.float32)
    if head.nms or thresholds.agnostic:
        owners, class_ids = np.arange(len(scores)), scores.argmax(1)
    else:  # an NMS-free head gives a box once for each class that passes
        owners, class_ids = np.nonzero(scores > bar)
    best = scores[owners, class_ids]
    order = np.argsort(-best, kind="stable")
    if thresholds.classes is not None:
        order = order[np.isin(class_ids[order], thresholds.classes)]
    if not head.nms:
        order = order[: min(thresholds.max_det, sum(level[..., 0].size for level in maps[::2]))]
    owners, class_ids, best = owners[order], class_ids[order], best[order]

    channels = np.concatenate(read_bins(maps, cells))
    if channels.shape[1] != 4 * head.bins + head.extras:
        raise ValueError(
            f"a box has {channels.shape[1]} channels, not 4 x {head.bins} + {head.extras}"
        )
    bins, extras = channels[:, : 4 * head.bins], channels[:, 4 * head.bins :]
    angles = extras[owners, 0] if head.task == "obb" else None
    boxes = _boxes(bins[owners], places[owners], head.bins, angles)
    if head.nms:
        iou = thresholds.iou_for(head)
        clashes = (
            upright_clashes(boxes, iou) if angles is None else rotated_clashes(boxes, angles, iou)
        )
        groups = None if thresholds.agnostic else class_ids
        kept = survivors(len(boxes), clashes, groups, thresholds.max_det)
        owners, class_ids, best, boxes = owners[kept], class_ids[kept], best[kept], boxes[kept]

    rows = np.empty((len(boxes), 6 + head.extras), np.float32)
    rows[:, :4], rows[:, 4], rows[:, 5] = boxes, _sigmoid(best) if head.logits else best, class_ids
    if head.extras:
        extras = extras[owners]
        rows[:, 6:] = _keypoints(extras, places[owners]) if head.task == "pose" else extras
    return rows


def _passing_cells(
    maps: RawHeads, head: Head, bar: np.float32
) -> tuple[Cells, NDArray[np.float32], NDArray[np.int64]]:
    """The cells with a score over the bar, their scores, and their (column, row, stride)."""
    cells, passed, places = [], [], []
    for scores, stride in zip(maps[::2], head.strides, strict=True):
        _, _, width, classes = scores.shape
        if classes != len(head.names):
            raise ValueError(f"there are {classes} classes and {len(head.names)} names")
        # One flat comparison is several times faster than a maximum along the short class axis.
        passing = np.zeros(scores.size // classes, bool)
        passing[(scores > bar).ravel().nonzero()[0] // classes] = True
        chosen = passing.nonzero()[0]
        place = np.empty((len(chosen), 3), np.int64)
        np.divmod(chosen, width, out=(place[:, 1], place[:, 0]))
        place[:, 2] = stride
        cells.append(chosen)
        passed.append(scores.reshape(-1, classes)[chosen])
        places.append(place)
    return cells, np.concatenate(passed), np.concatenate(places)


def _boxes(
    bins: NDArray[np.float32],
    places: NDArray[np.int64],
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
    corners: NDArray[np.float64] = (places[:, [0, 1, 0, 1]] + 0.5 + reach) * places[:, 2:]
    return corners.astype(np.float32)


def _keypoints(extras: NDArray[np.float32], places: NDArray[np.int64]) -> NDArray[np.float64]:
    points = extras.reshape(len(extras), extras.shape[1] // 3, 3).astype(np.float64)
    points[..., :2] = (places[:, None, :2] + 0.5 + points[..., :2]) * places[:, None, 2:]
    points[..., 2] = _sigmoid(points[..., 2])
    return points.reshape(extras.shape)


def _sigmoid(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    probabilities: NDArray[np.float64] = np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
    return probabilities
