"""Greedy non-maximum suppression, bounded by count and never by the clock."""

import numpy as np
from numpy.typing import NDArray

from yolo_edge.host.overlap import Clashes, Indices

# Candidates settled at a time. Memory is CHUNK x kept, and work stops once enough are kept.
CHUNK = 128


def survivors(
    count: int, overlapping: Clashes, groups: NDArray[np.int64] | None, max_det: int
) -> Indices:
    """Of `count` candidates, best first, those kept. Groups are suppressed apart."""

    def clashes(these: Indices, those: Indices) -> NDArray[np.bool_]:
        clash = overlapping(these, those)
        return clash if groups is None else clash & (groups[these, None] == groups[those])

    kept = np.empty(0, np.int64)
    for start in range(0, count, CHUNK):
        chunk = np.arange(start, min(start + CHUNK, count))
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
