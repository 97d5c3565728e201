"""Cut the box branches out of a planar graph, so that the host runs them only where they matter.

The trunk then ends at each level's features. The branch graph takes those as rows, one per cell,
and computes the same boxes and extras at the cells that `host/sparse.py` chooses.

Declines unless every path through every branch is two plain 3x3 convolutions and then 1x1s, with
only per-cell arithmetic between.
"""

import onnx_ir as ir

from yolo_edge.graph.branch_graph import STAGES, Branch, add_branch
from yolo_edge.graph.editing import add_node, array_of, tidy
from yolo_edge.model.onnx_ops import attributes_of

_PER_CELL = frozenset({"Sigmoid", "Relu", "LeakyRelu", "Add", "Sub", "Mul", "Concat"})


def find_branches(planar: ir.Model) -> list[Branch] | None:
    outputs = list(planar.graph.outputs)
    ancestors = [_ancestors(output) for output in outputs]
    branches = []
    for index in range(1, len(outputs), 2):
        own = ancestors[index].difference(*ancestors[:index], *ancestors[index + 1 :])
        nodes = [node for node in planar.graph if node in own and not _gives_weights(node)]
        read = {value for node in nodes for value in node.inputs if value is not None}
        features = [v for v in read if v.producer() not in own and not v.is_initializer()]
        depths = _depths(features[0], nodes) if len(features) == 1 else None
        if depths is None or depths[outputs[index]] != len(STAGES):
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
        rows = add_branch(graph, branch, level, grid)
        assert rows.shape is not None
        features = add_node(trunk.graph, "Identity", [source], f"level_{level}")
        features.name, features.type = rows.name, rows.type
        features.shape = ir.Shape(["batch", rows.shape[1], f"rows_{level}", f"columns_{level}"])
        features.metadata_props["zero"] = str(grid[1] if grid else 0)
        trunk.graph.outputs[2 * level + 1] = features
    return tidy(trunk), ir.Model(graph, ir_version=planar.ir_version)


def _gives_weights(node: ir.Node) -> bool:
    return node.op_type == "DequantizeLinear" and not node.predecessors()


def _depths(features: ir.Value, nodes: list[ir.Node]) -> dict[ir.Value, int] | None:
    depths = {features: 0}
    for node in nodes:
        given = attributes_of(node)
        before = {depths[value] for value in node.inputs if value in depths}
        depth = max(before, default=0)
        if node.op_type == "Conv":
            kernel = 3 if depth < len(STAGES) else 1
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
