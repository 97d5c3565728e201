"""INT8 weights become the floats that they stand for, so their layers run in floating point."""

from typing import Any

from yolo_edge.backends.openvino.rewrites.editing import floats, nodes_of, redirect


def use_float_weights(model: Any) -> None:
    for convert in nodes_of(model, "Convert"):
        source = convert.input_value(0).get_node()
        if source.get_type_name() == "Constant" and source.get_data().dtype == "int8":
            redirect(convert.output(0).get_target_inputs(), floats(source.get_data()))
