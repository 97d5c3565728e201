"""Where to clip an activation: each method turns a distribution into a grid of 256 values."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from yolo_edge.calibration.statistics import Distribution
from yolo_edge.graph.qdq import Grid

_TAIL = 1e-4  # the share of values that `percentile` clips at each end
_SHRINKS = np.geomspace(1, 0.05, 120)
_FINE_STEPS = 16  # up to here from zero, a bin is narrow enough to say how its values round


def grid_between(low: float, high: float, signed: bool) -> Grid:
    low, high = min(low, 0), max(high, 0)
    scale = float(half_precision_scale(max(-low, high) / 127 if signed else (high - low) / 255))
    return Grid(scale, 0 if signed else round(-low / scale), signed)


def half_precision_scale(scale: float | NDArray[np.floating]) -> NDArray[np.float32]:
    """Rounded up to a positive float16, so that FP16 and FP32 graphs hold the same numbers."""
    half = np.asarray(scale, np.float16)
    too_small = (half.astype(np.float64) < scale) | (half == 0)
    return np.where(too_small, np.nextafter(half, np.float16(np.inf)), half).astype(np.float32)


def min_max(seen: Distribution, signed: bool) -> Grid:
    return grid_between(seen.values[0], seen.values[-1], signed)


def percentile(seen: Distribution, signed: bool) -> Grid:
    shares = np.cumsum(seen.counts) / seen.counts.sum()
    low, high = seen.values[np.searchsorted(shares, [_TAIL, 1 - _TAIL])]
    return grid_between(low, high, signed)


def mse(seen: Distribution, signed: bool) -> Grid:
    return min(_candidates(seen, signed), key=partial(_squared_error, seen.values, seen.counts))


def weighted_mse(seen: Distribution, signed: bool) -> Grid:
    """Each error counts as much as it moves the detections. Rare large values are the objects."""
    weights = seen.importance if seen.importance.any() else seen.counts
    return min(_candidates(seen, signed), key=partial(_squared_error, seen.values, weights))


def entropy(seen: Distribution, signed: bool) -> Grid:
    """The least Kullback-Leibler divergence of the quantised distribution from the clipped one."""
    edges = np.linspace(seen.values[0], seen.values[-1], 2049)
    counts = np.diff(np.interp(edges, seen.values, np.cumsum(seen.counts)))
    centres = (edges[:-1] + edges[1:]) / 2
    return min(_candidates(seen, signed), key=partial(_divergence, centres, counts))


def _candidates(seen: Distribution, signed: bool) -> list[Grid]:
    low, high = seen.values[0], seen.values[-1]
    limits = max(-low, high) * _SHRINKS
    return [grid_between(max(low, -limit), min(high, limit), signed) for limit in limits]


def _squared_error(values: NDArray[np.float64], weights: NDArray[np.float64], grid: Grid) -> float:
    lowest, highest = grid.steps
    steps = values / grid.scale
    errors = np.square(np.clip(np.rint(steps), lowest, highest) - steps)
    errors[(np.abs(steps) > _FINE_STEPS) & (lowest < steps) & (steps < highest)] = 1 / 12
    return float((errors * weights).sum() * grid.scale**2)


def _divergence(centres: NDArray[np.float64], counts: NDArray[np.float64], grid: Grid) -> float:
    lowest, highest = grid.steps
    codes = np.rint(centres / grid.scale).astype(np.int64) - lowest
    inside = (codes >= 0) & (codes <= highest - lowest)
    if not counts[inside].any():
        return np.inf
    clipped, codes = counts[inside], codes[inside]
    spread = (np.bincount(codes, clipped) / np.bincount(codes).clip(min=1))[codes]
    clipped[0] += counts[~inside & (centres < 0)].sum()
    clipped[-1] += counts[~inside & (centres > 0)].sum()
    wanted, given = (np.maximum(mass / mass.sum(), 1e-12) for mass in (clipped, spread))
    return float((wanted * np.log(wanted / given)).sum())


METHODS: dict[str, Callable[[Distribution, bool], Grid]] = {
    "weighted-mse": weighted_mse,
    "mse": mse,
    "percentile": percentile,
    "entropy": entropy,
    "min-max": min_max,
}
