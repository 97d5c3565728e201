"""Cut the box branches out of a planar graph, so that the host runs them only where they matter.

The trunk then ends at each level's features. The branch graph takes those as rows, one per cell,
and computes the same boxes and extras at chosen cells: each 3x3 convolution becomes a gather of
nine rows and a matrix product. `host/sparse.py` chooses the rows.

Declines unless every path through every branch is two plain 3x3 convolutions and then 1x1s, with
only per-cell arithmetic between.
"""

from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from yolo_edge.graph.editing import add_constant, add_node, array_of, name_of, tidy
from yolo_edge.model.onnx_ops import attributes_of

_PER_CELL = frozenset({"Sigmoid", "Relu", "LeakyRelu", "Add", "Sub", "Mul", "Concat"})
_STAGES = ("first", "second")


class Branch(NamedTuple):
    features: ir.Value
    nodes: list[ir.Node]
    depths: dict[ir.Value, int]  # how many 3x3 convolutions each value has passed


def find_branches(planar: ir.Model) -> list[Branch] | None:
    outputs = list(planar.graph.outputs)
    ancestors = [_ancestors(output) for output in outputs]
    branches = []
    for index in range(1, len(outputs), 2):
        own = ancestors[index].difference(*ancestors[:index], *ancestors[index + 1 :])
        nodes = [node for node in planar.graph if node in own]
        read = {value for node in nodes for value in node.inputs if value is not None}
        features = [v for v in read if v.producer() not in own and not v.is_initializer()]
        depths = _depths(features[0], nodes) if len(features) == 1 else None
        if depths is None or depths[outputs[index]] != len(_STAGES):
            return None
        branches.append(Branch(features[0], nodes, depths))
    return branches or None


def split_branches(planar: ir.Model) -> tuple[ir.Model, ir.Model] | None:
    """The trunk, with `features_N` in place of `boxes_N`, and the branch graph."""
    trunk = planar.clone()
    branches = find_branches(trunk)
    if branches is None:
        return None
    graph = ir.Graph([], [], nodes=[], opset_imports=dict(planar.opset_imports), name="branches")
    for level, branch in enumerate(branches):
        source, grid = branch.features, []
        maker = source.producer()
        if maker and maker.op_type == "DequantizeLinear" and maker.inputs[0]:
            # A quarter of the bytes, and only the gathered rows need converting.
            source, grid = maker.inputs[0], [array_of(value) for value in maker.inputs[1:]]
        rows = _add_branch(graph, branch, level, grid)
        assert rows.shape is not None
        features = add_node(trunk.graph, "Identity", [source], f"level_{level}")
        features.name, features.type = rows.name, rows.type
        features.shape = ir.Shape(["batch", rows.shape[1], f"rows_{level}", f"columns_{level}"])
        features.metadata_props["zero"] = str(grid[1] if grid else 0)
        trunk.graph.outputs[2 * level + 1] = features
    return tidy(trunk), ir.Model(graph, ir_version=planar.ir_version)


def with_zero_row(graph: ir.Graph, rows: ir.Value, zeros: NDArray[Any], name: str) -> ir.Value:
    """A last row of zeros is the convolution's padding, for taps that fall outside the map."""
    last = add_constant(graph, f"{name}/zeros", zeros[None])
    return add_node(graph, "Concat", [rows, last], name, axis=0)


def _add_branch(graph: ir.Graph, branch: Branch, level: int, grid: list[NDArray[Any]]) -> ir.Value:
    """Return the input for the features, which are codes on `grid` if there is one."""
    width = array_of(branch.nodes[0].inputs[1]).shape[1]
    dtype = ir.DataType.from_numpy(grid[1].dtype) if grid else ir.DataType.FLOAT
    features = ir.val(f"features_{level}", dtype, [f"cells_{level}", width])
    taps = [
        ir.val(f"{stage}_taps_{level}", ir.DataType.INT32, [f"{stage}_cells_{level}", 9])
        for stage in _STAGES
    ]
    graph.inputs.extend([features, *taps])
    # Kept flat between products, or OpenVINO would fuse each activation into one. Its fused product
    # is slower, and is compiled again for every number of rows.
    flat_of: dict[ir.Value, ir.Value] = {}
    widths, patches_of = {branch.features: width}, {}

    def reshaped(value: ir.Value, name: str, *sizes: int) -> ir.Value:
        shape = add_constant(graph, f"{name}/shape", np.array([-1, *sizes], np.int64))
        return add_node(graph, "Reshape", [value, shape], name)

    def rows_of(value: ir.Value, name: str) -> ir.Value:
        return reshaped(flat_of[value], f"{name}/rows", widths[value])

    def patches(value: ir.Value, name: str) -> ir.Value:
        rows, depth = features, branch.depths[value]
        if depth > 0:
            zeros = np.zeros(widths[value], np.float32)
            rows = with_zero_row(graph, rows_of(value, name), zeros, f"{name}/padded")
        rows = add_node(graph, "Gather", [rows, taps[depth]], f"{name}/taps")
        rows = reshaped(rows, f"{name}/patches", 9 * widths[value])
        if depth == 0 and grid:
            rows = add_node(graph, "Cast", [rows], f"{name}/floats", to=ir.DataType.FLOAT)
        return rows

    for node in branch.nodes:
        name, inputs = name_of(node), [value for value in node.inputs if value]
        source, output = next(value for value in inputs if value in widths), node.outputs[0]
        if node.op_type == "Conv":
            weights = array_of(inputs[1])
            matrix = weights.transpose(0, 2, 3, 1).reshape(len(weights), -1)
            bias = array_of(inputs[2]) if inputs[2:] else np.zeros(len(matrix), np.float32)
            if source is branch.features and grid:  # the matrix takes the codes as they are
                matrix = matrix * grid[0]
                bias = bias - matrix.sum(1) * np.float32(grid[1])
            if weights.shape[2] == 3 and source not in patches_of:
                patches_of[source] = patches(source, name)
            terms = [patches_of[source] if weights.shape[2] == 3 else rows_of(source, name)]
            terms += [add_constant(graph, f"{name}/{n}", v) for n, v in enumerate((matrix, bias))]
            rows = add_node(graph, "Gemm", terms, name, transB=1)
            flat_of[output], widths[output] = reshaped(rows, f"{name}/flat"), len(matrix)
        elif node.op_type == "Concat":
            terms = [rows_of(value, f"{name}/{n}") for n, value in enumerate(inputs)]
            flat_of[output] = reshaped(
                add_node(graph, "Concat", terms, name, axis=1), f"{name}/flat"
            )
            widths[output] = sum(widths[value] for value in inputs)
        else:
            terms = [
                flat_of.get(value) or add_constant(graph, f"{name}/{n}", array_of(value).ravel())
                for n, value in enumerate(inputs)
            ]
            flat_of[output] = add_node(graph, node.op_type, terms, name, **attributes_of(node))
            widths[output] = widths[source]

    last = branch.nodes[-1].outputs[0]
    boxes = rows_of(last, f"boxes_{level}")
    boxes.name, boxes.type = f"boxes_{level}", ir.TensorType(ir.DataType.FLOAT)
    boxes.shape = ir.Shape([f"second_cells_{level}", widths[last]])
    graph.outputs.append(boxes)
    return features


def _depths(features: ir.Value, nodes: list[ir.Node]) -> dict[ir.Value, int] | None:
    depths = {features: 0}
    for node in nodes:
        given = attributes_of(node)
        before = {depths[value] for value in node.inputs if value in depths}
        depth = max(before, default=0)
        if node.op_type == "Conv":
            kernel = 3 if depth < len(_STAGES) else 1
            found = [tuple(given[key]) for key in ("kernel_shape", "pads", "strides", "dilations")]
            if given["group"] != 1 or found != [(kernel,) * 2, (kernel // 2,) * 4, (1, 1), (1, 1)]:
                return None
            depth += kernel // 2
        else:
            scalars = all(array_of(v).size == 1 for v in node.inputs if v not in depths)
            if node.op_type not in _PER_CELL or not scalars or before not in ({1}, {2}):
                return None
        depths[node.outputs[0]] = depth
    return depths


def _ancestors(value: ir.Value) -> set[ir.Node]:
    found: set[ir.Node] = set()
    waiting = [value.producer()]
    while waiting:
        if (node := waiting.pop()) is not None and node not in found:
            found.add(node)
            waiting += node.predecessors()
    return found
