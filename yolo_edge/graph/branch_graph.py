"""A branch on rows of cells: each 3x3 convolution is a gather of nine rows and a matrix product."""

from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from yolo_edge.graph.editing import add_constant, add_node, array_of, name_of, reshaped
from yolo_edge.graph.qdq import add_pair, add_weights
from yolo_edge.model.onnx_ops import attributes_of

STAGES = ("first", "second")


class Branch(NamedTuple):
    features: ir.Value
    nodes: list[ir.Node]
    depths: dict[ir.Value, int]  # how many 3x3 convolutions each value has passed


def with_zero_row(graph: ir.Graph, rows: ir.Value, zeros: NDArray[Any], name: str) -> ir.Value:
    """A last row of zeros is the convolution's padding, for taps that fall outside the map."""
    last = add_constant(graph, f"{name}/zeros", zeros[None])
    return add_node(graph, "Concat", [rows, last], name, axis=0)


def add_branch(graph: ir.Graph, branch: Branch, level: int, grid: list[NDArray[Any]]) -> ir.Value:
    """Return the input for the features, which are codes on `grid` if there is one."""
    width = _weights_of(branch.nodes[0])[0].shape[1]
    dtype = ir.DataType.from_numpy(grid[1].dtype) if grid else ir.DataType.FLOAT
    features = ir.val(f"features_{level}", dtype, [f"cells_{level}", width])
    taps = [
        ir.val(f"{stage}_taps_{level}", ir.DataType.INT32, [f"{stage}_cells_{level}", 9])
        for stage in STAGES
    ]
    graph.inputs.extend([features, *taps])

    translator = _Translator(graph, branch, features, width, taps, grid)
    for node in branch.nodes:
        translator.add(node)
    last = branch.nodes[-1].outputs[0]
    boxes = translator.rows_of(last, f"boxes_{level}")
    boxes.name, boxes.type = f"boxes_{level}", ir.TensorType(ir.DataType.FLOAT)
    boxes.shape = ir.Shape([f"second_cells_{level}", translator.widths[last]])
    graph.outputs.append(boxes)
    return features


class _Translator:
    """Values stay flat between products, or OpenVINO would fuse each activation into one.

    Its fused product is slower, and is compiled again for every number of rows.
    """

    def __init__(
        self,
        graph: ir.Graph,
        branch: Branch,
        features: ir.Value,
        width: int,
        taps: list[ir.Value],
        grid: list[NDArray[Any]],
    ) -> None:
        self._graph, self._branch, self._features = graph, branch, features
        self._taps, self._grid, self.widths = taps, grid, {branch.features: width}
        self._flat: dict[ir.Value, ir.Value] = {}
        self._patches: dict[ir.Value, ir.Value] = {}

    def add(self, node: ir.Node) -> None:
        inputs, output = [value for value in node.inputs if value], node.outputs[0]
        steps = {"Conv": self._convolved, "Concat": self._joined}
        step = steps.get(node.op_type, self._per_value)
        self._flat[output], self.widths[output] = step(node, inputs, name_of(node))

    def rows_of(self, value: ir.Value, name: str) -> ir.Value:
        return reshaped(self._graph, self._flat[value], f"{name}/rows", self.widths[value])

    def _convolved(self, node: ir.Node, inputs: list[ir.Value], name: str) -> tuple[ir.Value, int]:
        graph, source, (weights, scales) = self._graph, inputs[0], _weights_of(node)
        rows = (self._patches_of if weights.shape[2] == 3 else self.rows_of)(source, name)
        matrix = weights.transpose(0, 2, 3, 1).reshape(len(weights), -1)
        bias = array_of(inputs[2]) if inputs[2:] else np.zeros(len(matrix), np.float32)
        reads_codes = source is self._branch.features and self._grid
        if reads_codes:  # the matrix takes them as they are
            scales = scales * self._grid[0]
            bias = bias - matrix.sum(1, np.float32) * scales * np.float32(self._grid[1])
        if reads_codes and matrix.dtype == np.int8:
            # The pair changes nothing, but without it OpenVINO multiplies in floating point.
            codes = add_pair(graph, rows, f"{name}/patches", np.float32(1), np.uint8(0))
            factors = [codes, add_weights(graph, name, matrix, scales)]
        else:
            factors = [rows, add_constant(graph, f"{name}/matrix", matrix * scales[:, None])]
        terms = [*factors, add_constant(graph, f"{name}/bias", bias)]
        rows = add_node(graph, "Gemm", terms, name, transB=1)
        return reshaped(graph, rows, f"{name}/flat"), len(matrix)

    def _joined(self, node: ir.Node, inputs: list[ir.Value], name: str) -> tuple[ir.Value, int]:
        terms = [self.rows_of(value, f"{name}/{n}") for n, value in enumerate(inputs)]
        rows = add_node(self._graph, "Concat", terms, name, axis=1)
        return reshaped(self._graph, rows, f"{name}/flat"), sum(self.widths[v] for v in inputs)

    def _per_value(self, node: ir.Node, inputs: list[ir.Value], name: str) -> tuple[ir.Value, int]:
        terms = [
            self._flat.get(v) or add_constant(self._graph, f"{name}/{n}", array_of(v).ravel())
            for n, v in enumerate(inputs)
        ]
        width = next(self.widths[value] for value in inputs if value in self.widths)
        return add_node(self._graph, node.op_type, terms, name, **attributes_of(node)), width

    def _patches_of(self, value: ir.Value, name: str) -> ir.Value:
        if value in self._patches:
            return self._patches[value]
        graph, rows, depth = self._graph, self._features, self._branch.depths[value]
        if depth > 0:
            zeros = np.zeros(self.widths[value], np.float32)
            rows = with_zero_row(graph, self.rows_of(value, name), zeros, f"{name}/padded")
        rows = add_node(graph, "Gather", [rows, self._taps[depth]], f"{name}/taps")
        rows = reshaped(graph, rows, f"{name}/patches", 9 * self.widths[value])
        if depth == 0 and self._grid:
            rows = add_node(graph, "Cast", [rows], f"{name}/floats", to=ir.DataType.FLOAT)
        self._patches[value] = rows
        return rows


def _weights_of(convolution: ir.Node) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Floats or INT8 codes, and each output's scale."""
    assert convolution.inputs[1] is not None
    if maker := convolution.inputs[1].producer():
        return array_of(maker.inputs[0]), array_of(maker.inputs[1])
    weights = array_of(convolution.inputs[1])
    return weights, np.ones(len(weights), np.float32)
