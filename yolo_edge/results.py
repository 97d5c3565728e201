"""From what NMS kept, on the host or the GPU, to each task's results in source pixels."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Detections, Rows
from yolo_edge.geometry import Placement
from yolo_edge.head import Head
from yolo_edge.thresholds import Thresholds


def detections_from(
    rows: Rows, placement: Placement, head: Head, prototypes: NDArray[Any] | None = None
) -> Detections:
    """`rows` are in network pixels, with the extras after the sixth column.

    `prototypes` are (rows, columns, channels).
    """
    plain, extras = rows[:, :6], rows[:, 6:]
    more: dict[str, Any] = {}
    if head.task == "obb":
        more["rotated"] = _rotated(plain, extras[:, 0], placement)
        plain = _with_upright_hulls(plain, extras[:, 0])
    plain = placement.to_source(plain)
    if head.task == "pose":
        keypoints = extras.reshape(-1, head.extras // 3, 3).copy()
        inside = placement.points_to_source(keypoints[..., :2]).clip(0, placement.frame[::-1])
        keypoints[..., :2] = inside
        more["keypoints"] = keypoints
    if prototypes is not None:
        more["masks"] = _masks(plain[:, :4], extras, prototypes, placement)
    return Detections.from_rows(plain, head.names, **more)


def top_classes(
    scores: NDArray[Any], placement: Placement, head: Head, thresholds: Thresholds
) -> Detections:
    """A classifier's result. Every box is the part of the frame that it saw."""
    scores = scores.ravel().astype(np.float32)
    order = np.argsort(-scores, kind="stable")
    if thresholds.classes is not None:
        order = order[np.isin(order, thresholds.classes)]
    order = order[scores[order] > thresholds.conf][: thresholds.max_det]
    rows = np.empty((len(order), 6), np.float32)
    rows[:, :4], rows[:, 4], rows[:, 5] = (0, 0, *placement.shape[::-1]), scores[order], order
    return Detections.from_rows(placement.to_source(rows), head.names)


def corners_of(rotated: NDArray[np.float32]) -> NDArray[np.float32]:
    """(N, 4, 2), from (N, 5) rotated boxes."""
    centres, sizes, angles = rotated[:, None, :2], rotated[:, None, 2:4], rotated[:, 4:]
    x, y = np.moveaxis(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)], np.float32) * sizes / 2, 2, 0)
    cos, sin = np.cos(angles), np.sin(angles)
    corners: NDArray[np.float32] = centres + np.stack([x * cos - y * sin, x * sin + y * cos], 2)
    return corners


def _rotated(rows: Rows, angles: NDArray[np.float32], placement: Placement) -> NDArray[np.float32]:
    low, high = (placement.points_to_source(rows[:, side : side + 2]) for side in (0, 2))
    return np.column_stack([(low + high) / 2, high - low, angles])


def _with_upright_hulls(rows: Rows, angles: NDArray[np.float32]) -> Rows:
    low, high = rows[:, :2], rows[:, 2:4]
    corners = corners_of(np.column_stack([(low + high) / 2, high - low, angles]))
    return np.column_stack([corners.min(1), corners.max(1), rows[:, 4:]])


def _masks(
    boxes: NDArray[np.float32],
    coefficients: NDArray[np.float32],
    prototypes: NDArray[Any],
    placement: Placement,
) -> NDArray[np.bool_]:
    """Each is mixed and scaled only inside its box. The zeros around it are never touched."""
    masks = np.zeros((len(boxes), *placement.frame), bool)
    cell = placement.shape[0] / prototypes.shape[0]
    # A source pixel's centre, in the prototypes' pixels, is its index x step + first.
    step = 1 / (placement.zoom * cell)
    first = (placement.origin + 0.5 / placement.zoom) / cell - 0.5
    pixels = np.ceil(boxes).astype(np.int64).reshape(-1, 2, 2)
    spans = pixels * step + first
    starts = np.floor(spans[:, 0]).astype(np.int64).clip(0, np.array(prototypes.shape[1::-1]) - 1)
    ends = spans[:, 1].astype(np.int64) + 2
    shifts = spans[:, 0] - starts
    for index, ((left, top), (right, bottom)) in enumerate(pixels.tolist()):
        if right <= left or bottom <= top:
            continue
        near = prototypes[starts[index, 1] : ends[index, 1], starts[index, 0] : ends[index, 0]]
        # Not a matrix product: BLAS's idle threads would spin on the cores that inference needs.
        logits = np.einsum("yxc,c->yx", near, coefficients[index], dtype=np.float32)
        to_near = np.column_stack([np.diag(step), shifts[index]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = (right - left, bottom - top)
        scaled = cv2.warpAffine(logits, to_near, size, None, flags, cv2.BORDER_REPLICATE)
        np.greater(scaled, 0, out=masks[index, top:bottom, left:right])
    return masks
