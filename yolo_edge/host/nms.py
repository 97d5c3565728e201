"""Greedy non-maximum suppression, bounded by count and never by the clock."""

import numpy as np
from numpy.typing import NDArray

# Candidates settled at a time. Memory is CHUNK x kept, and work stops once enough are kept.
CHUNK = 128


def survivors(
    boxes: NDArray[np.float32], groups: NDArray[np.int64] | None, iou: float, max_det: int
) -> NDArray[np.int64]:
    """Indices of the boxes kept, given best first. Only boxes of one group suppress each other."""
    sides = np.ascontiguousarray(boxes.T)
    areas = (sides[2] - sides[0]) * (sides[3] - sides[1])

    def clashes(these: NDArray[np.int64], those: NDArray[np.int64]) -> NDArray[np.bool_]:
        first, second = sides[:, these, None], sides[:, None, those]
        extent = np.minimum(first[2:], second[2:])
        extent -= np.maximum(first[:2], second[:2])
        np.maximum(extent, 0, out=extent)
        shared = extent[0] * extent[1]
        union = areas[these, None] + areas[those] - shared
        clash: NDArray[np.bool_] = shared > np.float32(iou) * union
        return clash if groups is None else clash & (groups[these, None] == groups[those])

    kept = np.empty(0, np.int64)
    for start in range(0, len(boxes), CHUNK):
        chunk = np.arange(start, min(start + CHUNK, len(boxes)))
        if len(kept):
            chunk = chunk[~clashes(kept, chunk).any(0)]
        kept = np.concatenate([kept, chunk[_settle(clashes(chunk, chunk))]])
        if len(kept) >= max_det:
            break
    return kept[:max_det]


def _settle(clashes: NDArray[np.bool_]) -> list[int]:
    """The sequential step, on Python integers as bit sets: far cheaper than an array per box."""
    packed = np.packbits(clashes, axis=1, bitorder="little")
    kept, suppressed = [], 0
    for index in range(len(packed)):
        if not suppressed >> index & 1:
            kept.append(index)
            suppressed |= int.from_bytes(packed[index].tobytes(), "little")
    return kept
