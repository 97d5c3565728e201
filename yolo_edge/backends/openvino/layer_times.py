"""Where a compiled model spends its time, by the names of the model's own layers."""

from collections import defaultdict
from typing import Any

from yolo_edge.backends.openvino.runtime import runs_on_cpu


def layer_times(request: Any) -> dict[str, float]:
    """Mean milliseconds, if it was compiled to count them."""
    compiled = request.get_compiled_model()
    # Only the CPU's models are rewritten.
    steps = compiled.get_runtime_model().get_ops() if runs_on_cpu(compiled) else []
    names = {step.get_friendly_name(): _layer_of(step) for step in steps}
    times: dict[str, float] = defaultdict(float)
    for timed in request.profiling_info:
        name = names.get(timed.node_name, timed.node_name)
        times[f"{name} ({timed.node_type})"] += timed.real_time.total_seconds() * 1e3
    return dict(times)


def _layer_of(step: Any) -> str:
    """A step that a rewrite made has only a number, so it takes the name of what it feeds."""
    own: str = step.get_friendly_name()
    names = [own, *step.get_rt_info()["originalLayersNames"].astype(str).split(",")]
    if traced := [name for name in names if "/" in name]:
        return traced[0]
    readers = [port.get_node() for value in step.outputs() for port in value.get_target_inputs()]
    return _layer_of(readers[0]) if readers else own
