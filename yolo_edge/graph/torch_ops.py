"""Run a planar graph's nodes in PyTorch, so that calibration can watch and differentiate it."""

from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor
from torch.nn import functional

from yolo_edge.errors import YoloEdgeError


def run_node(node: ir.Node, inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
    if node.op_type not in _OPS:
        raise YoloEdgeError(f"Calibration cannot run {node.op_type} nodes, such as {node.name}.")
    attributes = {name: attribute.value for name, attribute in node.attributes.items()}
    outputs = _OPS[node.op_type](attributes, *inputs)
    return [outputs] if isinstance(outputs, Tensor) else outputs


def padded(x: Tensor, pads: Sequence[int], value: float = 0) -> tuple[Tensor, tuple[int, int]]:
    """The input and the even padding left to apply, from ONNX's top, left, bottom, right."""
    top, left, bottom, right = pads
    if (top, left) == (bottom, right):
        return x, (top, left)
    return functional.pad(x, (left, right, top, bottom), value=value), (0, 0)


def _conv(given: dict[str, Any], x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    x, padding = padded(x, given["pads"])
    strides, dilations = given["strides"], given["dilations"]
    return functional.conv2d(x, weight, bias, strides, padding, dilations, given["group"])


def _max_pool(given: dict[str, Any], x: Tensor) -> Tensor:
    x, padding = padded(x, given["pads"], -torch.inf)
    kernel, strides, ceil = given["kernel_shape"], given["strides"], bool(given.get("ceil_mode"))
    return functional.max_pool2d(x, kernel, strides, padding, given.get("dilations", 1), ceil)


def _resize(given: dict[str, Any], x: Tensor, region: Tensor | None, scales: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=scales[2:].tolist(), mode=given["mode"])


_OPS: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {
    "Conv": _conv,
    "MaxPool": _max_pool,
    "Resize": _resize,
    "Sigmoid": lambda given, x: x.sigmoid(),
    "Relu": lambda given, x: x.relu(),
    "LeakyRelu": lambda given, x: functional.leaky_relu(x, given["alpha"]),
    "Add": lambda given, a, b: a + b,
    "Mul": lambda given, a, b: a * b,
    "Concat": lambda given, *parts: torch.cat(parts, given["axis"]),
    "Split": lambda given, x, sizes: x.split(sizes.tolist(), given["axis"]),
}
