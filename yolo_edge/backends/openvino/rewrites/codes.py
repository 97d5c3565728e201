"""The stored numbers behind a value, and the steps that make floats of them."""

from yolo_edge.backends.openvino.rewrites.editing import Node, Value, apply

_STEPS = ("Multiply", "Subtract", "Convert")  # from the last


def codes_of(value: Value) -> Value:
    """The value itself, if it does not come from another type."""
    steps = _steps_to(value)
    return steps[0].input_value(0) if steps else value


def grid_of(value: Value) -> tuple[float, ...]:
    """A map's zero point and scale, as far as it has them."""
    terms = (codes_of(step.input_value(1)) for step in _steps_to(value)[1:])
    return tuple(term.get_node().get_data().item() for term in terms)


def dequantised(codes: Value, like: Value) -> Value:
    for step in _steps_to(like):
        terms = step.input_values()[1:] or [step.get_element_type()]
        codes = apply(step.get_type_name().lower(), codes, *terms)
    return codes


def _steps_to(value: Value) -> list[Node]:
    steps: list[Node] = []
    for kind in _STEPS:
        if (node := value.get_node()).get_type_name() == kind:
            steps, value = [node, *steps], node.input_value(0)
    return steps if steps and steps[0].get_type_name() == "Convert" else []
