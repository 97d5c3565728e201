"""TensorRT's one logger per process. It goes to `logging`, and keeps errors for our messages."""

import logging
from collections import deque

import tensorrt as trt

from yolo_edge.errors import YoloEdgeError

_log = logging.getLogger("yolo_edge.tensorrt")


class _Logger(trt.ILogger):
    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.errors: deque[str] = deque(maxlen=5)

    def log(self, severity: trt.ILogger.Severity, msg: str) -> None:
        if int(severity) <= int(trt.ILogger.Severity.ERROR):
            self.errors.append(msg)
        _log.debug("%s", msg)


LOGGER = _Logger()


def failure(what: str) -> YoloEdgeError:
    """An error that quotes what TensorRT last complained of."""
    said = "".join(f"\n  {message.strip()}" for message in LOGGER.errors)
    LOGGER.errors.clear()
    return YoloEdgeError(f"TensorRT {trt.__version__} could not {what}.{said}")
