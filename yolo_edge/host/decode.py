"""Raw heads to final boxes. `plugins/candidate.cuh` does the same arithmetic on the GPU."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Rows
from yolo_edge.head import Head
from yolo_edge.host.nms import survivors
from yolo_edge.pipeline import RawHeads
from yolo_edge.thresholds import Thresholds

_OUTWARDS = np.array([-1.0, -1.0, 1.0, 1.0])

# Per level, the cells to decode, numbered along its rows.
Cells = Sequence[NDArray[np.intp]]
BinsReader = Callable[[RawHeads, Cells], Sequence[NDArray[np.float32]]]


def dense_bins(outputs: RawHeads, cells: Cells) -> list[NDArray[np.float32]]:
    levels = zip(outputs[1::2], cells, strict=True)
    return [boxes.reshape(-1, boxes.shape[-1])[chosen] for boxes, chosen in levels]


def decode(
    outputs: RawHeads, head: Head, thresholds: Thresholds, read_bins: BinsReader = dense_bins
) -> Rows:
    """Rows in network pixels. Equal logits are ordered by level, row and column."""
    cells, logits, places = _passing_cells(outputs, head, thresholds.min_logit)
    if not len(logits):
        return np.empty((0, 6), np.float32)
    class_ids = logits.argmax(1)
    best = logits[np.arange(len(logits)), class_ids]
    order = np.argsort(-best, kind="stable")
    if thresholds.classes is not None:
        order = order[np.isin(class_ids[order], thresholds.classes)]

    bins = np.concatenate(read_bins(outputs, cells))
    boxes = _boxes(bins[order], places[order], head.bins)
    groups = None if thresholds.agnostic else class_ids[order]
    kept = survivors(boxes, groups, thresholds.iou, thresholds.max_det)
    order = order[kept]

    rows = np.empty((len(kept), 6), np.float32)
    rows[:, :4] = boxes[kept]
    rows[:, 4] = np.exp(-np.logaddexp(0, -best[order].astype(np.float64)))
    rows[:, 5] = class_ids[order]
    return rows


def _passing_cells(
    outputs: RawHeads, head: Head, min_logit: np.float32
) -> tuple[Cells, NDArray[np.float32], NDArray[np.int64]]:
    """The cells with a logit over the bar, their logits, and their (column, row, stride)."""
    cells, logits, places = [], [], []
    for scores, stride in zip(outputs[::2], head.strides, strict=True):
        _, _, width, classes = scores.shape
        # One flat comparison is several times faster than a maximum along the short class axis.
        passing = np.zeros(scores.size // classes, bool)
        passing[np.flatnonzero(scores > min_logit) // classes] = True
        chosen = np.flatnonzero(passing)
        place = np.empty((len(chosen), 3), np.int64)
        np.divmod(chosen, width, out=(place[:, 1], place[:, 0]))
        place[:, 2] = stride
        cells.append(chosen)
        logits.append(scores.reshape(-1, classes)[chosen])
        places.append(place)
    return cells, np.concatenate(logits), np.concatenate(places)


def _boxes(bins: NDArray[np.float32], places: NDArray[np.int64], count: int) -> NDArray[np.float32]:
    # In float64, rounded once: NumPy's and CUDA's float32 `exp` differ in the last bit, which is
    # enough to flip a suppression. Bins come first, so that each step works on long rows.
    sides = np.ascontiguousarray(bins.reshape(-1, count).T, np.float64)
    if count == 1:
        distances = sides[0]
    else:
        sides -= sides.max(0)
        weights = np.exp(sides, out=sides)
        total = weights.sum(0)
        # Not a matrix product: BLAS's idle threads would spin on the cores that inference needs.
        weights *= np.arange(count)[:, None]
        distances = weights.sum(0) / total
    centres = places[:, [0, 1, 0, 1]] + 0.5
    corners: NDArray[np.float64] = (centres + distances.reshape(-1, 4) * _OUTWARDS) * places[:, 2:]
    return corners.astype(np.float32)
