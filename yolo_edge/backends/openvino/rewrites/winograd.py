"""Wide 3x3 convolutions by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), exact but for rounding.

Each 6x6 tile of the input gives 4x4 outputs for 36 multiplications, not 144. Declines where the
channels or the cells are too few to repay the transforms, and past a budget of memory.
"""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolo_edge.backends.openvino.rewrites.editing import (
    PER_VALUE,
    Node,
    Value,
    apply,
    channels_first,
    channels_last,
    floats,
    integers,
    nodes_of,
    redirect,
    reshaped,
)
from yolo_edge.geometry import round_up

_TILE, _WINDOW = 4, 6
_LEAST_CHANNELS, _LEAST_CELLS = 80, 600
_MOST_BYTES = 48 << 20  # of transformed weights, which are four times as large

# Polynomials are evaluated at these points and at infinity, multiplied, and interpolated.
_POINTS = (0, 1, -1, 2, -0.5)


def _evaluating(terms: int) -> NDArray[np.float64]:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def use_winograd(model: Any) -> None:
    from openvino.passes import ConstantFolding

    ConstantFolding().run_on_model(model)

    chosen = _chosen(model)
    # What follows stays as a row per cell too, or OpenVINO would transpose it there and back.
    known_rows: dict[Value, Value] = {}

    def rows_of(value: Value) -> Value:
        if len(value.shape) != 4:  # a scalar
            return value
        return known_rows.get(value) or reshaped(channels_last(value), -1, value.shape[1])

    for node in model.get_ordered_ops():
        kind, inputs = node.get_type_name(), node.input_values()
        convolves = node.output(0) in chosen
        if not (convolves or (kind in PER_VALUE and any(value in known_rows for value in inputs))):
            continue
        (_, _, *size), readers = node.shape, node.output(0).get_target_inputs()
        if convolves:
            rows = _convolved(rows_of(inputs[0]), inputs[1].get_node().get_data(), *size)
        else:
            node.set_arguments([rows_of(value) for value in inputs])
            node.validate_and_infer_types()
            rows = node.output(0)
        planar = channels_first(reshaped(rows, 1, *size, -1))
        redirect(readers, planar)
        known_rows[planar] = rows


def _chosen(model: Any) -> set[Value]:
    """Those with the most cells first, since they save the most for their weights' size."""
    nodes = sorted(filter(_gains, nodes_of(model, "Convolution")), key=lambda n: -n.shape[2])
    totals = accumulate(4 * node.input_value(1).get_node().get_byte_size() for node in nodes)
    return {n.output(0) for n, total in zip(nodes, totals, strict=True) if total <= _MOST_BYTES}


def _gains(node: Node) -> bool:
    (*_, height, width), (outputs, inputs, *kernel) = (list(v.shape) for v in node.input_values())
    layout = node.get_strides(), node.get_dilations(), node.get_pads_begin(), node.get_pads_end()
    plain = kernel == [3, 3] and all(list(pair) == [1, 1] for pair in layout)
    wide = 2 * inputs * outputs / (inputs + outputs) >= _LEAST_CHANNELS  # their harmonic mean
    return plain and wide and height * width >= _LEAST_CELLS


def _convolved(rows: Value, weights: NDArray[np.float32], height: int, width: int) -> Value:
    (outputs, inputs, _, _), places = weights.shape, _WINDOW**2
    for_weights, for_inputs, for_outputs = (
        np.kron(matrix, matrix).astype(np.float32)
        for matrix in (_evaluating(3), np.linalg.inv(_evaluating(_WINDOW)).T, _evaluating(_TILE).T)
    )
    windows, back = _tiling(height, width)
    rows = apply("concat", [rows, floats(np.zeros((1, inputs)))], 0)
    tiles = reshaped(apply("gather", rows, integers(windows), integers(0)), -1, places, inputs)
    tiles = apply("matmul", floats(for_inputs), tiles, False, False)

    # One matrix product for each place in a tile.
    matrices = np.einsum("pk,nk->pn", for_weights, weights.reshape(-1, 9))
    products = apply(
        "group_convolution",
        channels_first(reshaped(tiles, 1, 1, -1, places * inputs)),
        floats(matrices.reshape(places, outputs, inputs, 1, 1)),
        strides=[1, 1],
        dilations=[1, 1],
        pads_begin=[0, 0],
        pads_end=[0, 0],
    )
    tiles = reshaped(channels_last(products), -1, places, outputs)
    rows = reshaped(apply("matmul", floats(for_outputs), tiles, False, False), -1, outputs)
    return apply("gather", rows, integers(back), integers(0))


def _tiling(height: int, width: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The cells of each tile's window, and each cell's place among the tiles' outputs.

    The number after the last cell is a row of zeros, for the padding.
    """
    rows, columns = round_up(height, _TILE), round_up(width, _TILE)
    cells = np.full((rows + 2, columns + 2), height * width)
    cells[1 : height + 1, 1 : width + 1] = np.arange(height * width).reshape(height, width)
    windows = np.lib.stride_tricks.sliding_window_view(cells, (_WINDOW, _WINDOW))
    tiled = np.arange(rows * columns).reshape(rows // _TILE, -1, _TILE, _TILE)
    back = tiled.swapaxes(1, 2).reshape(rows, columns)[:height, :width]
    return windows[::_TILE, ::_TILE].ravel(), back.ravel()
