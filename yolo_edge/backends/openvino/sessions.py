"""Compiled models as the host pipeline calls them, and which one serves each shape."""

import os
from collections import Counter
from collections.abc import Callable
from functools import cache as once
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolo_edge.backends.openvino.layer_times import layer_times
from yolo_edge.backends.openvino.rewrites.margins import useful_margin
from yolo_edge.backends.openvino.runtime import library, runs_on_cpu
from yolo_edge.geometry import InputSize, Shape, largest_shape
from yolo_edge.pipeline import RawHeads, SessionFor

_OTHER_MODELS, _LEAST_KEPT = 2, 3  # enough for a robot's cameras
_FRAMES_TO_REPAY = 200
_MEMORY_SHARE = 1 / 16  # of the machine's

Compile = Callable[[Shape | None, int], Any]  # for a shape and a margin


class OpenVinoSession:
    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()
        self._height = compiled.input().partial_shape[1].get_min_length()  # 0 if it is free
        self._bound: NDArray[np.uint8] | None = None
        self._outputs: RawHeads = []
        is_fixed = not compiled.input().partial_shape.is_dynamic
        self._outputs_stay = runs_on_cpu(compiled) and is_fixed

    def __call__(self, tensor: NDArray[np.uint8]) -> RawHeads:
        if tensor is not self._bound:
            height = tensor.shape[1]
            spare = (height - (self._height or height)) // 2
            middle = tensor[:, spare : height - spare]
            self._request.set_input_tensor(library().Tensor(middle, shared_memory=True))
            self._bound = tensor
        outputs = self._request.infer(share_outputs=True)
        if not (self._outputs and self._outputs_stay):  # the same arrays need no binding again
            self._outputs = list(outputs.values())
        return self._outputs

    def layer_times(self) -> dict[str, float]:
        return layer_times(self._request)


class _ForShape:
    """A camera's frames all have the first one's margin. One that has less ends the skipping."""

    def __init__(self, compile: Compile, tuned: frozenset[Shape], shape: Shape | None) -> None:
        self._compile, self._shape, self._skips = compile, shape, shape in tuned
        self._session: OpenVinoSession | None = None
        self._margin = 0

    def session(self, margin: int) -> OpenVinoSession:
        if self._session is None or margin < self._margin:
            margin = useful_margin(margin) if self._skips and self._session is None else 0
            self._session = OpenVinoSession(self._compile(self._shape, margin))
            self._margin = margin
        return self._session


def fixed_then_free(compile: Compile, tuned: frozenset[Shape], may_pause: bool) -> SessionFor:
    """The `tuned` shapes get a model each, and so do the first others.

    The rest, as photographs have, share one with free shapes, which runs an eighth slower. Where a
    pause does no harm, a shape gets its own only once it has lost as much time as compiling takes.
    """
    model_for, own = once(partial(_ForShape, compile, tuned)), set(tuned)
    frames, patience = Counter[Shape](), _FRAMES_TO_REPAY if may_pause else 0

    def session_for(shape: Shape, margin: int) -> OpenVinoSession:
        frames[shape] += 1
        if frames[shape] > patience and len(own) < len(tuned) + _OTHER_MODELS:
            own.add(shape)
        return model_for(shape if shape in own else None).session(margin)

    return session_for


def fixed_only(
    compile: Compile, tuned: frozenset[Shape], weight_bytes: int, imgsz: InputSize
) -> SessionFor:
    """Every shape gets a model, and as many are kept as memory allows."""
    height, width = largest_shape(imgsz)
    each = 6 * weight_bytes + 100 * height * width  # about what YOLOv8n takes
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else 0
    kept = max(_LEAST_KEPT, int(_MEMORY_SHARE * memory / each))
    model_for = lru_cache(kept)(partial(_ForShape, compile, tuned))
    return lambda shape, margin: model_for(shape).session(margin)
