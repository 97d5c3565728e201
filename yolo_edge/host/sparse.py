"""Run the box branches only at the cells whose class score passed. The result is exact.

A branch is two 3x3 convolutions. The second is needed at the passing cells, and the first at those
and their neighbours. "Taps" name the nine rows that each convolution reads for a cell.
"""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolo_edge.geometry import round_up
from yolo_edge.host.candidates import Branches, Cells
from yolo_edge.pipeline import BranchSession, RawHeads


def sparse(session: BranchSession, gated: bool) -> Branches:
    return Branches(partial(sparse_bins, session), gated)


def sparse_bins(branches: BranchSession, maps: RawHeads, cells: Cells) -> list[NDArray[np.float32]]:
    inputs: list[NDArray[Any]] = []
    for scores, features, chosen in zip(maps[::2], maps[1::2], cells, strict=True):
        neighbours = _neighbours(*scores.shape[1:3])
        around = neighbours[chosen]
        needed = np.zeros(len(neighbours) + 1, bool)
        needed[around] = True
        first_cells = needed[:-1].nonzero()[0]
        first_taps = _padded(neighbours[first_cells])
        row_of = np.empty(len(needed), np.int32)
        row_of[first_cells] = np.arange(len(first_cells))
        row_of[-1] = len(first_taps)  # the row of zeros again
        inputs += [features, first_taps, _padded(row_of[around])]
    return [bins[: len(chosen)] for bins, chosen in zip(branches(inputs), cells, strict=True)]


@lru_cache(maxsize=32)
def _neighbours(rows: int, columns: int) -> NDArray[np.int32]:
    """Each cell's 3x3 window. Outside the map stands the row of zeros that follows the cells."""
    numbers = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    framed = np.pad(numbers, 1, constant_values=rows * columns)
    return np.lib.stride_tricks.sliding_window_view(framed, (3, 3)).reshape(-1, 9)


def _padded(taps: NDArray[np.int32]) -> NDArray[np.int32]:
    """To one of a few lengths, since a back end may keep new kernels for each that it meets."""
    step = 1 << max(len(taps).bit_length() - 3, 2)
    padded = np.zeros((round_up(len(taps), step), 9), np.int32)
    padded[: len(taps)] = taps
    return padded
