"""`--gate`: fit the gates, and check what they cost before INT8 adds its own error."""

from typing import NamedTuple

import onnx_ir as ir

from yolo_edge.backends.onnxruntime import OnnxRuntimeSession
from yolo_edge.calibration.gate import fit_gates
from yolo_edge.errors import CheckFailedError, YoloEdgeError
from yolo_edge.exporter.finished import Finished, for_host
from yolo_edge.exporter.hold_out import CalibrationFrames
from yolo_edge.exporter.reference import Reference
from yolo_edge.graph.gate import can_gate, with_gates
from yolo_edge.progress import Progress

MIN_GATE_AGREEMENT = 0.98


class Gated(NamedTuple):
    planar: ir.Model
    agreement: float  # in floating point, on the held-out frames


def check_gateable(planar: ir.Model) -> None:
    if not can_gate(planar):
        raise YoloEdgeError(
            "--gate is for models whose class branches are two full 3x3 convolutions, as YOLOv8's "
            "are. This one has none, or light ones that cost no more than a gate. Leave it out."
        )


def gated(
    planar: ir.Model,
    in_float: Finished,
    reference: Reference,
    frames: CalibrationFrames,
    progress: Progress,
) -> Gated:
    head, imgsz = reference.head, reference.imgsz
    trunk = OnnxRuntimeSession(in_float.runnable[0])
    model = with_gates(planar, fit_gates(trunk, head, imgsz, frames.unchecked, progress))
    pipeline = for_host(model, dense=False, gated=True).pipeline(head, imgsz)
    score = frames.agreement_of(pipeline, head, "Checking the gates", progress)
    if not score >= MIN_GATE_AGREEMENT:
        raise CheckFailedError(
            f"The gates lose objects: on held-out frames they agree {score:.3f}, and "
            f"{MIN_GATE_AGREEMENT} is needed. Calibrate on more frames, or export without --gate."
        )
    return Gated(model, score)
