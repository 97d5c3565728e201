"""Trace the reference model to ONNX and simplify it.

The result takes planar BGR in 0..255 and has free batch, height and width. Every other graph in a
bundle is a rewrite of this one.
"""

import copy
import io
import warnings

import onnx
import onnx_ir as ir
import onnxsim
import torch
from onnx_ir.passes import common as passes
from torch import nn

from yolo_edge.errors import CheckFailedError
from yolo_edge.graph.fused_prototypes import fuse_prototypes
from yolo_edge.model.network import Network

OPSET = 17  # the newest that TensorRT 8.5 parses
INPUT = "images"


def trace(network: Network) -> ir.Model:
    head, outputs = network.head, network.head.output_names
    free_axes = {name: {0: "batch"} for name in (INPUT, *outputs)}
    if not head.fixed_shape:
        free_axes[INPUT] |= {2: "height", 3: "width"}
        for index, name in enumerate(outputs if head.map_names else ()):
            free_axes[name] |= {2: f"rows_{index // 2}", 3: f"columns_{index // 2}"}
    shape = head.fixed_shape or (2 * head.alignment, 2 * head.alignment)
    traced = io.BytesIO()
    with warnings.catch_warnings():
        # The TorchScript exporter is deprecated, but its successor starts at opset 18.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _folded(network),
            (torch.zeros(1, 3, *shape),),
            traced,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=outputs,
            dynamic_axes=free_axes,
            opset_version=OPSET,
            dynamo=False,
        )
    simplified, valid = onnxsim.simplify(onnx.load_from_string(traced.getvalue()))
    if not valid:
        raise CheckFailedError("onnxsim could not validate the simplified graph.")
    model: ir.Model = ir.from_proto(simplified)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.NameFixPass()(model)
    passes.ClearMetadataAndDocStringPass()(model)
    return model


def _folded(network: Network) -> Network:
    """The channel swap and the division by 255 go into the first convolution: both are exact."""
    folded = copy.deepcopy(network).eval()
    fuse_prototypes(folded)
    stem = folded.stem
    stem.weight = nn.Parameter(stem.weight.detach().flip(1) / 255)
    return folded
