"""Compiled models as the host pipeline calls them, and which one serves each shape."""

import os
from collections.abc import Callable, Sequence
from functools import cache as once
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolo_edge.backends.openvino.runtime import library
from yolo_edge.geometry import InputSize, Shape, largest_shape
from yolo_edge.pipeline import RawHeads

_OWN_MODELS = 3  # enough for a robot's cameras
_MEMORY_SHARE = 1 / 16  # of the machine's

Compile = Callable[[Shape | None], Any]


class OpenVinoSession:
    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()
        self._bound: NDArray[np.uint8] | None = None

    def __call__(self, tensor: NDArray[np.uint8]) -> RawHeads:
        if tensor is not self._bound:
            self._request.set_input_tensor(library().Tensor(tensor, shared_memory=True))
            self._bound = tensor
        return list(self._request.infer(share_outputs=True).values())

    def layer_times(self) -> dict[str, float]:
        """Mean milliseconds, if it was compiled to count them."""
        layers = self._request.profiling_info
        return {f"{n.node_name} ({n.node_type})": n.real_time.total_seconds() * 1e3 for n in layers}


class OpenVinoBranches:
    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> Sequence[NDArray[np.float32]]:
        request, wrap = self._request, library().Tensor
        for index, array in enumerate(inputs):
            request.set_input_tensor(index, wrap(array, shared_memory=True))
        return list(request.infer(share_outputs=True).values())


def fixed_then_free(compile: Compile) -> Callable[[Shape], OpenVinoSession]:
    """The first shapes get a model each. The rest, as photographs have, share one with free shapes.

    That one runs an eighth slower, but each model of its own costs twenty frames' time to make.
    """
    session_of = once(lambda shape: OpenVinoSession(compile(shape)))
    own: set[Shape] = set()

    def session_for(shape: Shape) -> OpenVinoSession:
        if len(own) < _OWN_MODELS:
            own.add(shape)
        return session_of(shape if shape in own else None)

    return session_for


def fixed_only(
    compile: Compile, weight_bytes: int, imgsz: InputSize
) -> Callable[[Shape], OpenVinoSession]:
    """Every shape gets a model, and as many are kept as memory allows."""
    height, width = largest_shape(imgsz)
    each = 6 * weight_bytes + 100 * height * width  # about what YOLOv8n takes
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else 0
    kept = max(_OWN_MODELS, int(_MEMORY_SHARE * memory / each))
    return lru_cache(kept)(lambda shape: OpenVinoSession(compile(shape)))
