"""Small steps on OpenVINO's graphs. A value is one output of a node."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from yolo_edge.backends.openvino.runtime import library

Node = Any
Value = Any

PER_VALUE = frozenset({"Add", "Subtract", "Multiply", "Sigmoid", "Relu", "PRelu"})


def apply(operation: str, *arguments: Any, **attributes: Any) -> Value:
    return getattr(library().opset13, operation)(*arguments, **attributes).output(0)


def floats(numbers: ArrayLike) -> Value:
    return apply("constant", np.asarray(numbers, np.float32, order="C"))


def integers(numbers: ArrayLike) -> Value:
    return apply("constant", np.asarray(numbers, np.int32, order="C"))


def channels_last(value: Value) -> Value:
    return apply("transpose", value, integers([0, 2, 3, 1]))


def channels_first(value: Value) -> Value:
    return apply("transpose", value, integers([0, 3, 1, 2]))


def reshaped(value: Value, *sizes: int) -> Value:
    return apply("reshape", value, integers(sizes), special_zero=False)


def nodes_of(model: Any, kind: str) -> list[Node]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == kind]


def only_reader(value: Value, kind: str) -> Node | None:
    readers = [port.get_node() for port in value.get_target_inputs()]
    return readers[0] if [node.get_type_name() for node in readers] == [kind] else None


def redirect(ports: Any, value: Value) -> None:
    for port in ports:
        port.replace_source_output(value)
