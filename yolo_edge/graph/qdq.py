"""Write a quantisation into a planar graph as QuantizeLinear / DequantizeLinear nodes.

A tensor with a grid gets one pair, which all its readers share. Weights are stored as INT8, with a
scale per output channel. Biases stay in floating point.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from yolo_edge.graph.editing import add_constant, add_node, name_of, redirect, tidy


class Grid(NamedTuple):
    """An activation's 256 values: scale x (code - zero_point), in int8 if signed, else uint8."""

    scale: float
    zero_point: int
    signed: bool

    @property
    def steps(self) -> tuple[int, int]:
        """The lowest and highest value, in multiples of the scale."""
        lowest = (-128 if self.signed else 0) - self.zero_point
        return lowest, lowest + 255


class Weights(NamedTuple):
    codes: NDArray[np.int8]
    scales: NDArray[np.float32]
    bias: NDArray[np.float32]


@dataclass
class Quantisation:
    grids: dict[str, Grid] = field(default_factory=dict)  # by tensor name
    weights: dict[str, Weights] = field(default_factory=dict)  # by Conv node name


def with_qdq(planar: ir.Model, quantisation: Quantisation, fold_weights: bool = True) -> ir.Model:
    """Without `fold_weights`, weights are floats on their grid behind a whole pair.

    TensorRT 8.5 accepts only that form.
    """
    model = planar.clone()
    graph = model.graph
    nodes = list(graph)

    for value in (*graph.inputs, *(output for node in nodes for output in node.outputs)):
        if grid := quantisation.grids.get(name := name_of(value)):
            zero_point = (np.int8 if grid.signed else np.uint8)(grid.zero_point)
            uses = tuple(value.uses())
            redirect(uses, add_pair(graph, value, name, np.float32(grid.scale), zero_point))

    for node in nodes:
        if weights := quantisation.weights.get(name := name_of(node)):
            restored = add_weights(graph, name, weights.codes, weights.scales, fold_weights)
            node.resize_inputs(3)
            node.replace_input_with(1, restored)
            node.replace_input_with(2, add_constant(graph, f"{name}/bias", weights.bias))
    return tidy(model)


def add_pair(
    graph: ir.Graph, value: ir.Value, name: str, scale: np.float32, zero_point: np.integer
) -> ir.Value:
    parameters = _parameters(graph, name, scale, zero_point)
    codes = add_node(graph, "QuantizeLinear", [value, *parameters], f"{name}/q")
    return add_node(graph, "DequantizeLinear", [codes, *parameters], f"{name}/dq")


def add_weights(
    graph: ir.Graph,
    name: str,
    codes: NDArray[np.int8],
    scales: NDArray[np.float32],
    folded: bool = True,
) -> ir.Value:
    parameters = _parameters(graph, name, scales, np.zeros(len(scales), np.int8))
    if folded:
        stored = add_constant(graph, f"{name}/codes", codes)
    else:
        floats = add_constant(graph, f"{name}/weights", codes * scales[:, None, None, None])
        stored = add_node(graph, "QuantizeLinear", [floats, *parameters], f"{name}/q", axis=0)
    return add_node(graph, "DequantizeLinear", [stored, *parameters], f"{name}/dq", axis=0)


def _parameters(
    graph: ir.Graph,
    name: str,
    scale: NDArray[np.float32] | np.float32,
    zero_point: NDArray[np.int8] | np.integer,
) -> list[ir.Value]:
    return [
        add_constant(graph, f"{name}/scale", scale),
        add_constant(graph, f"{name}/zero_point", zero_point),
    ]
