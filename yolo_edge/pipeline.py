"""The seams of the runtime."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Detections
from yolo_edge.frames import Picture, Pinned
from yolo_edge.geometry import Shape
from yolo_edge.thresholds import Thresholds

# In the order of `Head.output_names`, each (1, rows, columns, channels). A trunk gives each
# level's features in place of its boxes.
RawHeads = Sequence[NDArray[np.float32]]


class Pipeline(Protocol):
    """Frames to detections, on the host or on CUDA. Safe to call from any thread."""

    def __call__(self, frames: Sequence[Picture], thresholds: Thresholds) -> list[Detections]: ...

    def allocate(self, nbytes: int) -> tuple[NDArray[np.uint8], Pinned | None]:
        """Memory that frames are read from fastest."""

    def close(self) -> None: ...


class Session(Protocol):
    """A letterboxed (1, height, width, 3) BGR tensor to raw heads, valid until the next call."""

    def __call__(self, tensor: NDArray[np.uint8]) -> RawHeads: ...


# From the input's shape, and the rows of padding that it will have at least, above and below.
SessionFor = Callable[[Shape, int], Session]


Taps = NDArray[np.int32]  # per cell, the nine rows that a 3x3 convolution reads


class BranchSession(Protocol):
    """Per level its features, first taps and second taps, to per level a row of bins per cell.

    Those are valid until the next call.
    """

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> Sequence[NDArray[np.float32]]: ...


def stage_timing(start: float, prepared: float, inferred: float, end: float) -> dict[str, float]:
    """Milliseconds per stage, from four `perf_counter` readings."""
    return {
        "preprocess": (prepared - start) * 1e3,
        "inference": (inferred - prepared) * 1e3,
        "postprocess": (end - inferred) * 1e3,
    }
