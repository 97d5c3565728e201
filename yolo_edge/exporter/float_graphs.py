"""The FP32 and FP16 graphs, each compared with the reference model value by value."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from yolo_edge.backends.onnxruntime import OnnxRuntimeSession
from yolo_edge.errors import CheckFailedError
from yolo_edge.exporter.finished import Finished, for_tensorrt
from yolo_edge.exporter.reference import Reference
from yolo_edge.exporter.writer import BundleWriter
from yolo_edge.geometry import input_shape
from yolo_edge.graph.fp16 import to_fp16
from yolo_edge.host.letterbox import letterboxed
from yolo_edge.host.sparse import sparse
from yolo_edge.images import Image

# The largest error allowed in an output, as a share of that output's range.
_TOLERANCE = {"fp32": 1e-3, "fp16": 5e-2}


def add_float_graphs(
    writer: BundleWriter, planar: ir.Model, host: Callable[[], Finished], targets: Sequence[str]
) -> None:
    def checked(graph: Finished, precision: str) -> Finished:
        check_raw_heads(graph, writer.reference, writer.frames[0], _TOLERANCE[precision])
        return graph

    if "host" in targets:
        writer.add(checked(host(), "fp32"), "host", "fp32")
    if "tensorrt" in targets:
        writer.add(checked(for_tensorrt(planar), "fp32"), "tensorrt", "fp32")
        writer.add(checked(for_tensorrt(to_fp16(planar)), "fp16"), "tensorrt", "fp16", "fp16")


def check_raw_heads(graph: Finished, reference: Reference, frame: Image, tolerance: float) -> None:
    """At every cell, and at two shapes, neither of which was traced."""
    head = reference.head
    trunk, *branches = map(OnnxRuntimeSession, graph.runnable)
    usual = input_shape(frame.shape[:2], reference.imgsz, head.alignment)
    for shape in (usual, head.fixed_shape or (5 * head.alignment, 3 * head.alignment)):
        tensor, end = letterboxed(frame, shape, head)[None], head.map_count
        wanted, outputs = reference.network.session(tensor), list(trunk(tensor))
        cells = [np.arange(scores[..., 0].size) for scores in wanted[:end:2]]
        if branches:
            outputs[1:end:2] = sparse(branches[0].run).read(outputs[:end], cells)
        for name, expected, found in zip(head.output_names, wanted, outputs, strict=True):
            error = np.abs(found.reshape(expected.shape) - expected).max()
            allowed = tolerance * max(1.0, float(np.ptp(expected)))
            if not error <= allowed:
                raise CheckFailedError(
                    f"The exported graph disagrees with the reference model: {name} differs by "
                    f"{error:.3g} where {allowed:.3g} is allowed. No bundle was written. Please "
                    "report this, with your versions of torch, onnx and onnxsim."
                )
