"""The first layers skip most of a letterbox's grey rows. It is exact.

Away from the picture and from the border, those layers give the same row again and again. So the
model takes the input less its outer rows, and repeats that row where its stride reaches 8. Later
layers see too far for there to be such a row.

Declines unless only convolutions, pooling and per-value arithmetic lead to one such map.
"""

import math
from typing import Any

import numpy as np

from yolo_edge.backends.openvino.rewrites.editing import (
    PER_VALUE,
    Node,
    Value,
    apply,
    channels_first,
    channels_last,
    integers,
    redirect,
)

_STRIDE = 8
_LEAST_MARGIN = 64  # rows; about half of them have to stay

_WINDOWS = frozenset({"Convolution", "GroupConvolution", "MaxPool"})
_IN_PLACE = PER_VALUE | {"Convert", "FakeQuantize", "Abs", "Minimum", "Maximum"}


def useful_margin(rows: int) -> int:
    return rows - rows % _STRIDE if rows >= _LEAST_MARGIN else 0


def skip_margins(model: Any, margin: int) -> None:
    _, height, width, _ = model.input().shape
    cut = _first_coarse_map(model, height)
    reach = _reach(model, cut, height) if cut else None
    if reach is None:
        return
    clear = reach // _STRIDE + 1  # this many rows may see the border; the next is the one to repeat
    spare = (margin - clear * _STRIDE - reach - 1) // _STRIDE
    if spare <= 0:
        return
    repeats = np.ones(height // _STRIDE - 2 * spare, int)
    repeats[[clear, -clear]] += spare
    rows, readers = np.arange(len(repeats)).repeat(repeats), cut.get_target_inputs()
    whole = apply("gather", channels_last(cut), integers(rows), integers(1))
    redirect(readers, channels_first(whole))
    model.reshape([1, len(repeats) * _STRIDE, width, 3])


def _first_coarse_map(model: Any, height: int) -> Value:
    """After its activation and any quantising, which OpenVINO carries through the Gather."""
    chain: list[Value] = []
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        starts = not chain and kind in _WINDOWS and node.shape[2] * _STRIDE == height
        if starts or (kind in _IN_PLACE and any(value in chain for value in node.input_values())):
            chain.append(node.output(0))
    return chain[-1] if chain else None


def _reach(model: Any, cut: Value, height: int) -> int | None:
    """How many input rows it sees, up or down. None if an output has another way to the input."""
    reach: dict[Value, float] = {model.input(): 0}
    for node in model.get_ordered_ops():
        kind, maps = node.get_type_name(), [v for v in node.input_values() if v in reach]
        if not maps or kind == "ShapeOf":
            continue
        seen = max(reach[value] for value in maps)
        if kind == "Result":
            return None
        if kind in _WINDOWS:
            seen += _half_window(node) * height // maps[0].shape[2]
        elif not _keeps_rows(node, seen):
            seen = math.inf
        if cut in node.outputs():
            found = seen
        else:
            reach |= dict.fromkeys(node.outputs(), seen)
    return int(found) if math.isfinite(found) else None


def _keeps_rows(node: Node, seen: float) -> bool:
    kind = node.get_type_name()
    is_the_inputs = kind == "Transpose" and not seen
    return kind in _IN_PLACE or is_the_inputs or (kind == "Concat" and node.get_axis() == 1)


def _half_window(node: Node) -> int:
    given = node.get_attributes()
    size = given["kernel"][0] if "kernel" in given else list(node.input(1).get_shape())[-2]
    above = given["pads_begin"][0]
    return int(max(above, (size - 1) * given["dilations"][0] - above))
