"""The branch graph as the host pipeline calls it, for any number of cells."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolo_edge.backends.openvino.rewrites.one_level import Part
from yolo_edge.backends.openvino.runtime import library
from yolo_edge.geometry import round_up
from yolo_edge.pipeline import BranchSession, RawHeads, Taps

# Rows of first and second taps.
_FEW = ((64, 24), (160, 64))
_LEAST = (96, 32)


class AnyCells:
    """Every level at once, with free shapes. Arrays are reused, so that they stay bound."""

    def __init__(self, compiled: Any) -> None:
        self._request, self._array_for = compiled.create_infer_request(), cache(_empty_taps)
        self._bound: list[NDArray[Any] | None] = [None] * len(compiled.inputs)

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> RawHeads:
        for port, given in enumerate(inputs):
            array = self._padded(given, port) if port % 3 else given
            if array is not self._bound[port]:
                self._request.set_input_tensor(port, library().Tensor(array, shared_memory=True))
                self._bound[port] = array
        levels = zip(self._request.infer(share_outputs=True).values(), inputs[2::3], strict=True)
        return [rows[: len(second)] for rows, second in levels]

    def _padded(self, taps: Taps, port: int) -> Taps:
        """To one of a few lengths, since OpenVINO keeps new kernels for each that it meets."""
        count, least = len(taps), _LEAST[port % 3 - 1]
        length = least if count <= least else round_up(count, 1 << count.bit_length() - 3)
        padded = self._array_for(port, length)
        padded[:count], padded[count:] = taps, 0
        return padded


def _empty_taps(port: int, length: int) -> Taps:
    return np.empty((length, 9), np.int32)


class FewCells:
    """Most frames have so few that free shapes and threads would cost more than the arithmetic.

    Those run level by level, on the smallest fixed model that holds them. The rest go to `others`.
    """

    def __init__(self, compile: Callable[[Part], Any], levels: int, others: BranchSession) -> None:
        self._others = others
        self._levels = [[_Fixed(compile(Part(n, *few))) for few in _FEW] for n in range(levels)]

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> RawHeads:
        jobs = []
        for sizes, port in zip(self._levels, range(0, len(inputs), 3), strict=True):
            features, first, second = inputs[port : port + 3]
            fixed = next((fixed for fixed in sizes if fixed.holds(first, second)), None)
            if fixed is None:
                return self._others(inputs)
            jobs.append((fixed, features, first, second))
        return [fixed(features, first, second) for fixed, features, first, second in jobs]


class _Fixed:
    def __init__(self, compiled: Any) -> None:
        self._request = request = compiled.create_infer_request()
        self._patches, self._taps = (tensor.data for tensor in request.input_tensors)
        self._patches[:], self._taps[:] = 0, 0
        self._rows: NDArray[np.float32] = request.get_output_tensor().data

    def holds(self, first: Taps, second: Taps) -> bool:
        return len(first) <= len(self._patches) and len(second) <= len(self._taps)

    def __call__(self, features: NDArray[Any], first: Taps, second: Taps) -> NDArray[np.float32]:
        if len(second):
            features.take(first, 0, self._patches[: len(first)], "clip")  # "raise" would copy twice
            self._taps[: len(second)] = second
            self._request.infer(share_outputs=True)
        return self._rows[: len(second)]
