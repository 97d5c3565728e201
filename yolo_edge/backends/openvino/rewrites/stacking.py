"""Maps that are joined for a 1x1 convolution are stacked, one below the other. It is exact.

With channels last, joining channels copies a few bytes at a time, but maps that follow each other
are written in place. The convolution then takes one tap in each, a map's height apart.

Declines unless the maps are INT8, with one shape and one grid, and only the convolution reads the
join. Floats gain nothing by it.
"""

from typing import Any

from yolo_edge.backends.openvino.rewrites.codes import codes_of, dequantised, grid_of
from yolo_edge.backends.openvino.rewrites.editing import (
    Node,
    apply,
    channels_first,
    channels_last,
    nodes_of,
    only_reader,
    redirect,
    reshaped,
)


def stack_maps(model: Any) -> None:
    for concat in nodes_of(model, "Concat"):
        convolution = only_reader(concat.output(0), "Convolution")
        if convolution is None or not _suits(concat, convolution):
            continue
        maps, weights = concat.input_values(), convolution.input_value(1)
        _, channels, height, width = maps[0].shape
        # As rows, or OpenVINO would really transpose them.
        rows = [reshaped(channels_last(codes_of(part)), -1, channels) for part in maps]
        stack = reshaped(apply("concat", rows, 0), 1, -1, width, channels)
        taps = codes_of(weights).get_node().get_data().reshape(-1, len(maps), channels, 1)
        stacked = apply(
            "convolution",
            channels_first(dequantised(stack, maps[0])),
            dequantised(apply("constant", taps.swapaxes(1, 2).copy()), weights),
            strides=[1, 1],
            dilations=[height, 1],
            pads_begin=[0, 0],
            pads_end=[0, 0],
        )
        redirect(convolution.output(0).get_target_inputs(), stacked)


def _suits(concat: Node, convolution: Node) -> bool:
    (_, grid), *others = {(tuple(part.shape), grid_of(part)) for part in concat.input_values()}
    joined, weights = (list(value.shape)[2:] for value in convolution.input_values())
    is_per_cell = weights == [1, 1] and joined == list(convolution.shape)[2:]
    return concat.get_axis() == 1 and bool(grid) and not others and is_per_cell
