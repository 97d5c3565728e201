"""The C entry points of `plugins/yolo_edge.h`, from Python."""

import ctypes
import struct
from collections.abc import Sequence
from ctypes import POINTER, c_int32, c_size_t, c_void_p
from functools import cache
from pathlib import Path

from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import Placement, Shape
from yolo_edge.head import Head
from yolo_edge.thresholds import Thresholds

MAX_LEVELS = 6
FRAME = struct.Struct("Q8i")  # YoloEdgeFrame
THRESHOLDS = struct.Struct("4f")  # YoloEdgeThresholds


class Level(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("scores", "boxes")),
        *((name, c_int32) for name in ("rows", "columns", "stride")),
    )


class Heads(ctypes.Structure):
    _fields_ = (
        ("levels", Level * MAX_LEVELS),
        *(
            (name, c_int32)
            for name in ("level_count", "batch", "classes", "bins", "is_half", "channels_last")
        ),
    )


def heads_at(addresses: Sequence[int], head: Head, shape: Shape, batch: int, half: bool) -> Heads:
    """Describe planar maps, given in the order of `Head.output_names`."""
    levels = (
        Level(scores, boxes, shape[0] // stride, shape[1] // stride, stride)
        for scores, boxes, stride in zip(addresses[::2], addresses[1::2], head.strides, strict=True)
    )
    table = (Level * MAX_LEVELS)(*levels)
    return Heads(table, len(head.strides), batch, len(head.names), head.bins, half, False)


def packed_frame(address: int, size: Shape, spot: Placement, rgb: bool) -> bytes:
    height, width = size
    placed = (spot.left, spot.top, spot.width, spot.height)
    return FRAME.pack(address, 3 * width, rgb, width, height, *placed)


def packed_thresholds(thresholds: Thresholds) -> bytes:
    max_det = min(thresholds.max_det, 1 << 24)  # more than any input has cells; exact as a float
    return THRESHOLDS.pack(thresholds.conf, thresholds.iou, max_det, bool(thresholds.agnostic))


@cache
def load(path: Path) -> ctypes.CDLL:
    """Loading a library that has the adaptor also registers the plugin with TensorRT."""
    library = ctypes.CDLL(str(path))
    library.yolo_edge_letterbox.argtypes = [c_void_p, *[c_int32] * 4, c_void_p, c_void_p]
    library.yolo_edge_batched_nms.argtypes = [POINTER(Heads), *[c_void_p] * 6]
    library.yolo_edge_nms_workspace_bytes.argtypes = [c_int32, c_int32]
    library.yolo_edge_nms_workspace_bytes.restype = c_size_t
    return library


def check(status: int) -> None:
    if status:
        raise YoloEdgeError(
            f"A kernel of the plugin did not launch (CUDA error {status}). "
            "Check that the CUDA toolkit is no newer than the driver."
        )
