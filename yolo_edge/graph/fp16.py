"""Turn every float32 tensor of a planar graph into float16, its input and outputs included.

Resize's scales stay float32, as ONNX requires. A graph with Q/DQ moves to opset 19, the first that
allows float16 scales. Declines weights that float16 cannot hold.
"""

import numpy as np
import onnx_ir as ir

from yolo_edge.errors import CheckFailedError
from yolo_edge.graph.editing import array_of

_FLOAT16_QDQ_OPSET, _ITS_IR_VERSION = 19, 9


def to_fp16(source: ir.Model) -> ir.Model:
    model = source.clone()
    graph = model.graph
    half = ir.TensorType(ir.DataType.FLOAT16)

    for name, value in graph.initializers.items():
        if value.dtype != ir.DataType.FLOAT or _is_resize_scale(value):
            continue
        if np.abs(array_of(value)).max(initial=0) > np.finfo(np.float16).max:
            raise CheckFailedError(f"The weights {name} are too large for FP16.")
        value.const_value = ir.tensor(array_of(value).astype(np.float16), name=name)
        value.type = half
    for value in (*graph.inputs, *(output for node in graph for output in node.outputs)):
        if value.dtype == ir.DataType.FLOAT:
            value.type = half

    if any(node.op_type == "DequantizeLinear" for node in graph):
        graph.opset_imports[""] = _FLOAT16_QDQ_OPSET
        model.ir_version = _ITS_IR_VERSION
    return model


def _is_resize_scale(value: ir.Value) -> bool:
    return any(node.op_type == "Resize" and index == 2 for node, index in value.uses())
