"""Cut the box branches out of a planar graph, so that the host runs them only where they matter.

The trunk then ends at each level's features. The branch graph takes those as rows, one per cell,
and computes the same boxes at chosen cells: each 3x3 convolution becomes a gather of nine rows and
a matrix product. `host/sparse.py` chooses the rows.

Declines unless every branch is two plain 3x3 convolutions and then 1x1s, with activations between.
"""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from yolo_edge.graph.editing import add_constant, add_node, array_of, name_of, tidy

_ACTIVATIONS = frozenset({"Sigmoid", "Mul", "Relu", "LeakyRelu"})


class Branch(NamedTuple):
    features: ir.Value
    nodes: list[ir.Node]


def find_branches(planar: ir.Model) -> list[Branch] | None:
    outputs = list(planar.graph.outputs)
    ancestors = [_ancestors(output) for output in outputs]
    branches = []
    for index in range(1, len(outputs), 2):
        own = ancestors[index].difference(*ancestors[:index], *ancestors[index + 1 :])
        nodes = [node for node in planar.graph if node in own]
        read = {value for node in nodes for value in node.inputs if value is not None}
        features = [v for v in read if v.producer() not in own and not v.is_initializer()]
        if len(features) != 1 or not _is_plain(nodes):
            return None
        branches.append(Branch(features[0], nodes))
    return branches


def split_branches(planar: ir.Model) -> tuple[ir.Model, ir.Model] | None:
    """The trunk, with `features_N` in place of `boxes_N`, and the branch graph."""
    trunk = planar.clone()
    branches = find_branches(trunk)
    if branches is None:
        return None
    graph = ir.Graph([], [], nodes=[], opset_imports=dict(planar.opset_imports), name="branches")
    for level, branch in enumerate(branches):
        width = _add_branch(graph, branch, level)
        features = add_node(trunk.graph, "Identity", [branch.features], f"level_{level}")
        features.name, features.type = f"features_{level}", ir.TensorType(ir.DataType.FLOAT)
        features.shape = ir.Shape(["batch", width, f"rows_{level}", f"columns_{level}"])
        trunk.graph.outputs[2 * level + 1] = features
    return tidy(trunk), ir.Model(graph, ir_version=planar.ir_version)


def _add_branch(graph: ir.Graph, branch: Branch, level: int) -> int:
    """Return the width of the features."""
    convolutions = [node for node in branch.nodes if node.op_type == "Conv"]
    width: int = array_of(convolutions[0].inputs[1]).shape[1]
    features = ir.val(f"features_{level}", ir.DataType.FLOAT, [f"cells_{level}", width])
    taps = [
        ir.val(f"{stage}_taps_{level}", ir.DataType.INT32, [f"{stage}_cells_{level}", 9])
        for stage in ("first", "second")
    ]
    graph.inputs.extend([features, *taps])

    rows_of = {branch.features: features}
    for node in branch.nodes:
        name = name_of(node)
        inputs = [rows_of[value] for value in node.inputs if value in rows_of]
        if node.op_type != "Conv":
            settings = {key: attribute.value for key, attribute in node.attributes.items()}
            rows_of[node.outputs[0]] = add_node(graph, node.op_type, inputs, name, **settings)
            continue
        rows, weights = inputs[0], array_of(node.inputs[1])
        if rows is not features and taps:
            rows = with_zero_row(graph, rows, weights.shape[1], f"{name}/padded")
        if taps:
            patches = add_node(graph, "Gather", [rows, taps.pop(0)], f"{name}/patches")
            flat = add_constant(graph, f"{name}/shape", np.array([-1, weights[0].size], np.int64))
            rows = add_node(graph, "Reshape", [patches, flat], f"{name}/rows")
        matrix = weights.transpose(0, 2, 3, 1).reshape(len(weights), -1)
        terms = [rows, add_constant(graph, f"{name}/weights", matrix)]
        terms += [add_constant(graph, f"{name}/bias", array_of(bias)) for bias in node.inputs[2:]]
        rows_of[node.outputs[0]] = add_node(graph, "Gemm", terms, name, transB=1)

    boxes = rows_of[branch.nodes[-1].outputs[0]]
    boxes.name, boxes.type = f"boxes_{level}", ir.TensorType(ir.DataType.FLOAT)
    boxes.shape = ir.Shape([f"second_cells_{level}", len(weights)])
    graph.outputs.append(boxes)
    return width


def with_zero_row(graph: ir.Graph, rows: ir.Value, width: int, name: str) -> ir.Value:
    """A last row of zeros is the convolution's padding, for taps that fall outside the map."""
    zeros = add_constant(graph, f"{name}/zeros", np.zeros((1, width), np.float32))
    return add_node(graph, "Concat", [rows, zeros], name, axis=0)


def _is_plain(nodes: list[ir.Node]) -> bool:
    kernels = []
    for node in nodes:
        if node.op_type == "Conv":
            given = {key: attribute.value for key, attribute in node.attributes.items()}
            kernel = given["kernel_shape"][0]
            found = [tuple(given[key]) for key in ("kernel_shape", "pads", "strides", "dilations")]
            if given["group"] != 1 or found != [(kernel,) * 2, (kernel // 2,) * 4, (1, 1), (1, 1)]:
                return False
            kernels.append(kernel)
        elif node.op_type not in _ACTIVATIONS or any(v and v.is_initializer() for v in node.inputs):
            return False
    return kernels[:2] == [3, 3] and set(kernels[2:]) <= {1}


def _ancestors(value: ir.Value) -> set[ir.Node]:
    found: set[ir.Node] = set()
    waiting = [value.producer()]
    while waiting:
        if (node := waiting.pop()) is not None and node not in found:
            found.add(node)
            waiting += node.predecessors()
    return found
