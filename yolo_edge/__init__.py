"""Run YOLO bundles on TensorRT, OpenVINO or ONNX Runtime. To make one, see `yolo_edge.exporter`."""

from yolo_edge.detections import Detections
from yolo_edge.detector import Detector
from yolo_edge.errors import YoloEdgeError
from yolo_edge.version import __version__

__all__ = ["Detections", "Detector", "YoloEdgeError", "__version__"]
