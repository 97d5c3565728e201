"""Put a gate in place of each level's class scores, and move those into its box branch.

`split_branches` then cuts the class branch out too, and the host runs both only where the gate
passes. Declines where it could not cut them out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from yolo_edge.graph.editing import add_constant, add_node, name_of, tidy
from yolo_edge.graph.sparse_branches import find_branches

ESTIMATE = "/estimate"  # ends the name of a gate's second convolution


class Gate(NamedTuple):
    """Two 3x3 convolutions with a ReLU between, from features to a bound on the best logit."""

    first: NDArray[np.float32]
    first_bias: NDArray[np.float32]
    second: NDArray[np.float32]
    second_bias: NDArray[np.float32]


def can_gate(planar: ir.Model) -> bool:
    model = _with_scores_in_branches(planar, None)
    return model is not None and find_branches(model) is not None


def with_gates(planar: ir.Model, gates: Sequence[Gate]) -> ir.Model:
    model = _with_scores_in_branches(planar, gates)
    assert model is not None
    return model


def _with_scores_in_branches(planar: ir.Model, gates: Sequence[Gate] | None) -> ir.Model | None:
    """Without `gates`, the features themselves stand in for them."""
    model = planar.clone()
    graph, branches = model.graph, find_branches(model)
    if branches is None:
        return None
    for level, branch in enumerate(branches):
        scores, boxes = graph.outputs[2 * level : 2 * level + 2]
        assert scores.shape is not None and boxes.shape is not None
        names = name_of(scores), name_of(boxes)
        scores.name, boxes.name = (f"{name}_branch" for name in names)
        if gates is None:
            gate = add_node(graph, "Identity", [branch.features], names[0])
        else:
            gate = _add_gate(graph, branch.features, gates[level], f"gate_{level}")
        both = add_node(graph, "Concat", [boxes, scores], f"{names[1]}/with_scores", axis=1)
        batch, classes, *cells = scores.shape
        widths = 1, int(boxes.shape[1]) + int(classes)  # type: ignore[arg-type]
        for index, (value, name, width) in enumerate(zip((gate, both), names, widths, strict=True)):
            value.name, value.type, value.shape = name, boxes.type, ir.Shape([batch, width, *cells])
            graph.outputs[2 * level + index] = value
    return tidy(model)


def _add_gate(graph: ir.Graph, features: ir.Value, gate: Gate, name: str) -> ir.Value:
    def convolve(source: ir.Value, layer: str, *arrays: NDArray[np.float32]) -> ir.Value:
        terms = [add_constant(graph, f"{layer}/{n}", array) for n, array in enumerate(arrays)]
        same = {"kernel_shape": (3, 3), "pads": (1,) * 4, "strides": (1, 1), "dilations": (1, 1)}
        return add_node(graph, "Conv", [source, *terms], layer, group=1, **same)

    hidden = convolve(features, f"{name}/first", gate.first, gate.first_bias)
    hidden = add_node(graph, "Relu", [hidden], f"{name}/relu")
    return convolve(hidden, name + ESTIMATE, gate.second, gate.second_bias)
