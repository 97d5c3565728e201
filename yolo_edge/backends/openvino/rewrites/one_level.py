"""One level of a branch graph, with fixed shapes.

It takes the rows that the first taps name in place of the features, and so suits every input size.
"""

from typing import Any, NamedTuple

from yolo_edge.backends.openvino.rewrites.editing import apply, only_reader, redirect
from yolo_edge.backends.openvino.runtime import library


class Part(NamedTuple):
    level: int
    first: int  # rows of taps
    second: int


def one_level(branches: Any, part: Part) -> Any:
    features, first, second = branches.inputs[3 * part.level :][:3]
    gather = only_reader(first, "Gather")
    assert gather is not None
    width = features.partial_shape[1].get_length()
    patches = apply("parameter", [part.first, 9, width], features.element_type)
    redirect(gather.output(0).get_target_inputs(), patches)
    inputs = [patches.get_node(), second.get_node()]
    model = library().Model([branches.get_results()[part.level]], inputs)
    model.reshape({1: [part.second, 9]})
    return model
