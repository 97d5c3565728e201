"""A convolution whose output is split becomes one convolution for each part. It is exact.

With channels last, as CPUs keep them, a Split copies the whole map. Declines if anything but
per-value arithmetic stands between the two, or if something else reads those values.
"""

from itertools import accumulate, pairwise

import onnx_ir as ir

from yolo_edge.graph.convolution_parts import add_part, is_plain
from yolo_edge.graph.editing import add_node, array_of, name_of, redirect
from yolo_edge.model.onnx_ops import attributes_of

_PER_VALUE = {"Sigmoid", "Mul", "Relu", "LeakyRelu", "QuantizeLinear", "DequantizeLinear"}


def split_early(graph: ir.Graph) -> None:
    for split in [node for node in graph if node.op_type == "Split"]:
        if attributes_of(split).get("axis") != 1 or not (chain := _chain_to(split)):
            continue
        convolution, *steps = chain
        bounds = pairwise(accumulate(array_of(split.inputs[1]).tolist(), initial=0))
        for index, (output, span) in enumerate(zip(split.outputs, bounds, strict=True)):
            source, name = convolution.inputs[0], f"{name_of(convolution)}/{index}"
            assert source is not None
            twins = {convolution.outputs[0]: add_part(convolution, source, name, slice(*span))}
            for step in steps:
                inputs = [twins.get(value, value) for value in step.inputs if value]
                name, settings = f"{name_of(step)}/{index}", attributes_of(step)
                twins[step.outputs[0]] = add_node(graph, step.op_type, inputs, name, **settings)
            twin = twins[chain[-1].outputs[0]]
            twin.type, twin.shape = output.type, output.shape
            redirect(tuple(output.uses()), twin)


def _chain_to(split: ir.Node) -> list[ir.Node] | None:
    """From the convolution onwards."""
    chain: list[ir.Node] = []
    waiting = list(split.predecessors())
    while waiting and waiting[-1].op_type in _PER_VALUE:
        chain.insert(0, step := waiting.pop())
        if any(value and value.const_value and array_of(value).size > 1 for value in step.inputs):
            return None
        waiting += [node for node in step.predecessors() if node not in waiting]
    if len(waiting) != 1 or not is_plain(waiting[0]):
        return None
    chain.insert(0, waiting[0])
    readers = {reader for node in chain for reader in node.successors()}
    return chain if readers <= {*chain, split} else None
