"""Greedy non-maximum suppression, bounded by count and never by the clock."""

from __future__ import annotations  # or inner functions evaluate theirs for each frame

import numpy as np
from numpy.typing import NDArray

from yolo_edge.host.overlap import Clashes, Indices

# Candidates settled at a time. Memory is CHUNK x kept, and work stops once enough are kept.
CHUNK = 128
_FEW = 64  # up to here, testing every pair takes less than finding the near ones
_FARTHEST = 1e6  # pixels


def survivors(
    count: int, overlapping: Clashes, groups: NDArray[np.int64] | None, max_det: int
) -> Indices:
    """Of `count` candidates, best first, those kept. Groups are suppressed apart."""
    if count <= _FEW:
        every = np.arange(count)
        clashing = overlapping.between(every[:, None], every[None])
        if groups is not None:
            clashing &= groups[:, None] == groups
        return np.array(_settle(clashing)[:max_det], np.int64)
    # Most pairs are far apart or of different groups, and one cheap test finds the rest: each group
    # is moved to its own stretch of the x axis.
    spans = overlapping.spans.clip(-_FARTHEST, _FARTHEST).astype(np.float64)
    starts, ends = spans if groups is None else spans + groups * (4 * _FARTHEST)

    def clashes(these: Indices, those: Indices) -> NDArray[np.bool_]:
        near: NDArray[np.bool_] = starts[these, None] <= ends[those]
        near &= ends[these, None] >= starts[those]
        pairs = near.ravel().nonzero()[0]
        rows, columns = np.divmod(pairs, len(those) or 1)
        near.ravel()[pairs] = overlapping.between(these[rows], those[columns])
        return near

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
