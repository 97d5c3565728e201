"""Whether two candidates overlap too much for both to stay."""

from __future__ import annotations  # or inner functions evaluate theirs for each frame

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

_LEAST_VARIANCE = 1e-3  # gives a box without area a shape


class Clashes(NamedTuple):
    # (2, candidates), along x: two whose spans do not meet cannot clash.
    spans: NDArray[np.floating]
    between: Callable[[Indices, Indices], NDArray[np.bool_]]  # pair by pair


def upright_clashes(boxes: NDArray[np.float32], iou: float) -> Clashes:
    sides = np.ascontiguousarray(boxes.T)
    areas = (sides[2] - sides[0]) * (sides[3] - sides[1])

    def clashes(these: Indices, those: Indices) -> NDArray[np.bool_]:
        first, second = sides.take(these, 1), sides.take(those, 1)
        extent = np.minimum(first[2:], second[2:])
        extent -= np.maximum(first[:2], second[:2])
        np.maximum(extent, 0, out=extent)
        shared = extent[0] * extent[1]
        union = areas[these] + areas[those] - shared
        # The first test is for boxes that are inside out, whose areas are negative.
        return (shared > 0) & (shared > np.float32(iou) * union)  # type: ignore[no-any-return]

    return Clashes(sides[::2], clashes)


def rotated_clashes(boxes: NDArray[np.float32], angles: NDArray[np.float32], iou: float) -> Clashes:
    """By ProbIoU (Llerena et al., 2021), which these models are trained and tuned with.

    Each box is a Gaussian, and ProbIoU is 1 - sqrt(1 - exp(-their Bhattacharyya distance)).
    """
    left, top, right, bottom = boxes.T.astype(np.float64)
    x, y = (left + right) / 2, (top + bottom) / 2
    along, across = (side * side / 12 + _LEAST_VARIANCE for side in (right - left, bottom - top))
    cos, sin = np.cos(angles, dtype=np.float64), np.sin(angles, dtype=np.float64)
    xx, yy = along * cos * cos + across * sin * sin, along * sin * sin + across * cos * cos
    xy, root = (along - across) * cos * sin, np.sqrt(along * across)
    apart = (1 - float(np.float32(iou))) ** 2
    limit = -math.log(1 - apart) if apart < 1 else math.inf

    def clashes(these: Indices, those: Indices) -> NDArray[np.bool_]:
        dx, dy = (centre[these] - centre[those] for centre in (x, y))
        a, b, c = (moment[these] + moment[those] for moment in (xx, yy, xy))
        determinant = a * b - c * c
        offset = (b * dx * dx + a * dy * dy - 2 * c * dx * dy) / (4 * determinant)
        distance = offset + np.log(determinant / (4 * root[these] * root[those])) / 2
        return np.maximum(distance, 0) < limit  # type: ignore[no-any-return]

    # The distance is at least dx^2 / (4 (xx + xx')), whatever the rest.
    reach = 2 * np.sqrt(limit * xx) + 1
    return Clashes(np.stack([x - reach, x + reach]), clashes)
