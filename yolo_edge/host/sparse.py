"""Run the box branches only at the cells whose class score passed. The result is exact.

A branch is two 3x3 convolutions. The second is needed at the passing cells, and the first at those
and their neighbours. "Taps" name the nine rows that each convolution reads for a cell.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolo_edge.geometry import round_up
from yolo_edge.host.candidates import Branches, Cells
from yolo_edge.pipeline import BranchSession, RawHeads

# Rows of taps. Most frames need fewer, and new lengths cost a back end more than idle rows do.
_LEAST_FIRST, _LEAST_SECOND = 96, 32


def sparse(session: BranchSession, gated: bool) -> Branches:
    return Branches(SparseReader(session).read, gated)


class SparseReader:
    """It reuses its arrays of taps, so that a session need not bind them again."""

    def __init__(self, session: BranchSession) -> None:
        self._session, self._array_for = session, cache(_empty_taps)

    def read(self, maps: RawHeads, cells: Cells) -> list[NDArray[np.float32]]:
        inputs: list[NDArray[Any]] = []
        for scores, features, chosen in zip(maps[::2], maps[1::2], cells, strict=True):
            first, second = _taps(_neighbours(*scores.shape[1:3]), chosen)
            inputs.append(features)
            inputs.append(self._padded(first, _LEAST_FIRST, len(inputs)))
            inputs.append(self._padded(second, _LEAST_SECOND, len(inputs)))
        levels = zip(self._session(inputs), cells, strict=True)
        return [bins[: len(chosen)] for bins, chosen in levels]

    def _padded(self, taps: NDArray[np.int32], least: int, port: int) -> NDArray[np.int32]:
        padded = self._array_for(port, _length_for(len(taps), least))
        padded[: len(taps)], padded[len(taps) :] = taps, 0
        return padded


def _taps(
    neighbours: NDArray[np.int32], chosen: NDArray[np.intp]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    around = neighbours.take(chosen, 0)
    if not len(around):
        return around, around
    needed = np.zeros(len(neighbours) + 1, bool)
    needed[around] = True
    first_cells = needed[:-1].nonzero()[0]
    row_of = np.empty(len(needed), np.int32)
    row_of[first_cells] = np.arange(len(first_cells))
    row_of[-1] = _length_for(len(first_cells), _LEAST_FIRST)  # the row of zeros again
    return neighbours.take(first_cells, 0), row_of.take(around)


@lru_cache(maxsize=32)
def _neighbours(rows: int, columns: int) -> NDArray[np.int32]:
    """Each cell's 3x3 window. Outside the map stands the row of zeros that follows the cells."""
    numbers = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    framed = np.pad(numbers, 1, constant_values=rows * columns)
    return np.lib.stride_tricks.sliding_window_view(framed, (3, 3)).reshape(-1, 9)


def _length_for(rows: int, least: int) -> int:
    """One of a few lengths, since a back end may keep new kernels for each that it meets."""
    return least if rows <= least else round_up(rows, 1 << rows.bit_length() - 3)


def _empty_taps(port: int, length: int) -> NDArray[np.int32]:
    return np.empty((length, 9), np.int32)
