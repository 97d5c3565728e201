"""The cells with a class score over the bar, and what the box branches give for them."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolo_edge.head import Head
from yolo_edge.pipeline import RawHeads

# Per level, the cells to decode, numbered along its rows.
Cells = Sequence[NDArray[np.intp]]

# A gate says little about how high a high score is, so a `conf` over 0.25 does not narrow it.
_HIGHEST_GATE_BAR = np.float32(math.log(0.25 / 0.75))


class Branches(NamedTuple):
    read: Callable[[RawHeads, Cells], Sequence[NDArray[np.float32]]]  # per level, a row per cell
    gated: bool = False  # the maps hold gates in place of scores, which end each row instead


def _dense_rows(maps: RawHeads, cells: Cells) -> list[NDArray[np.float32]]:
    levels = zip(maps[1::2], cells, strict=True)
    return [boxes.reshape(-1, boxes.shape[-1])[chosen] for boxes, chosen in levels]


DENSE = Branches(_dense_rows)


class Candidates:
    """Numbered by level, row and column. `scores` has a row for each."""

    def __init__(self, maps: RawHeads, head: Head, bar: np.float32, branches: Branches) -> None:
        self._maps, self._read, self._width = maps, branches.read, 4 * head.bins + head.extras
        classes, levels = len(head.names), maps[::2]
        for level in levels:
            if level.shape[3] != (1 if branches.gated else classes):
                raise ValueError(f"there are {level.shape[3]} classes and {classes} names")
        self._starts = list(accumulate((level[..., 0].size for level in levels), initial=0))
        self._levels = np.array([self._starts[:-1], [m.shape[2] for m in levels], head.strides])
        self.cell_count = self._starts[-1]

        cells = [
            _passing(m, min(bar, _HIGHEST_GATE_BAR) if branches.gated else bar) for m in levels
        ]
        self._numbers = np.concatenate([c + s for c, s in zip(cells, self._starts, strict=False)])
        self._known: NDArray[np.float32] | None = None
        if not len(self._numbers):
            self.scores = np.empty((0, classes), np.float32)
        elif branches.gated:
            rows = self._rows_at(cells, self._width + classes)
            passing = _passing(rows[:, self._width :], bar)
            self._known, self.scores = np.hsplit(rows[passing], [self._width])
            self._numbers = self._numbers[passing]
        else:
            pairs = zip(levels, cells, strict=True)
            self.scores = np.concatenate([m.reshape(-1, classes)[chosen] for m, chosen in pairs])

    def channels(self, which: NDArray[np.intp]) -> NDArray[np.float32]:
        """The distance bins and the extras."""
        if self._known is not None:
            return self._known[which]
        wanted = np.zeros(len(self._numbers), bool)
        wanted[which] = True
        numbers = self._numbers[wanted]
        spans = zip(pairwise(numbers.searchsorted(self._starts)), self._starts, strict=False)
        rows = self._rows_at(
            [numbers[low:high] - start for (low, high), start in spans], self._width
        )
        return rows[wanted.cumsum()[which] - 1]  # type: ignore[no-any-return]

    def places(self, which: NDArray[np.intp]) -> NDArray[np.int64]:
        """(column, row, stride)"""
        numbers, places = self._numbers[which], np.empty((len(which), 3), np.int64)
        level = self._levels[0].searchsorted(numbers, "right") - 1
        starts, widths, places[:, 2] = self._levels[:, level]
        np.divmod(numbers - starts, widths, out=(places[:, 1], places[:, 0]))
        return places

    def _rows_at(self, cells: Cells, width: int) -> NDArray[np.float32]:
        rows = np.concatenate(self._read(self._maps, cells))
        if rows.shape[1] != width:
            raise ValueError(f"a box has {rows.shape[1]} channels, not {width}")
        return rows


def _passing(scores: NDArray[np.float32], bar: np.float32) -> NDArray[np.intp]:
    # One flat comparison is several times faster than a maximum along the short class axis.
    classes = scores.shape[-1]
    passing = np.zeros(scores.size // classes, bool)
    passing[(scores > bar).ravel().nonzero()[0] // classes] = True
    return passing.nonzero()[0]
