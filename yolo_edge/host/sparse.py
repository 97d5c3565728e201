"""Run the box branches only at the cells whose class score passed. The result is exact.

A branch is two 3x3 convolutions. The second is needed at the passing cells, and the first at those
and their neighbours. "Taps" name the nine rows that each convolution reads for a cell.
"""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolo_edge.host.candidates import Branches, Cells
from yolo_edge.pipeline import BranchSession, RawHeads, Taps


def sparse(session: BranchSession, gated: bool = False) -> Branches:
    return Branches(partial(_read, session), gated)


def _read(session: BranchSession, maps: RawHeads, cells: Cells) -> RawHeads:
    inputs: list[NDArray[Any]] = []
    for scores, features, chosen in zip(maps[::2], maps[1::2], cells, strict=True):
        inputs += features, *_taps(_neighbours(*scores.shape[1:3]), chosen)
    return session(inputs)


def _taps(neighbours: Taps, chosen: NDArray[np.intp]) -> tuple[Taps, Taps]:
    around = neighbours.take(chosen, 0)
    if not len(around):
        return around, around
    needed = np.zeros(len(neighbours) + 1, bool)
    needed[around] = True
    first_cells = needed[:-1].nonzero()[0]
    row_of = np.empty(len(needed), np.int32)
    row_of[first_cells] = np.arange(len(first_cells))
    row_of[-1] = -1  # the row of zeros again, however many rows a back end adds before it
    return neighbours.take(first_cells, 0), row_of.take(around)


@lru_cache(maxsize=32)
def _neighbours(rows: int, columns: int) -> Taps:
    """Each cell's 3x3 window. Outside the map stands the row of zeros that follows the cells."""
    numbers = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    framed = np.pad(numbers, 1, constant_values=rows * columns)
    return np.lib.stride_tricks.sliding_window_view(framed, (3, 3)).reshape(-1, 9)
