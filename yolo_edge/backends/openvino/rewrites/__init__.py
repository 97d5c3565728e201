"""Rewrites for one CPU and one input shape, which is why no bundle can hold them."""

from typing import Any

from yolo_edge.backends.openvino.rewrites.margins import skip_margins
from yolo_edge.backends.openvino.rewrites.silu import cheapen_silu
from yolo_edge.backends.openvino.rewrites.stacking import stack_maps
from yolo_edge.backends.openvino.rewrites.winograd import use_winograd
from yolo_edge.backends.openvino.runtime import is_x86
from yolo_edge.bundle import Precision
from yolo_edge.geometry import CAMERAS, InputSize, Shape, input_shape


def camera_shapes(imgsz: InputSize, alignment: int) -> frozenset[Shape]:
    """The inputs that get the rewrites: a pinned one, or those of most cameras.

    The rewrites need a fixed shape, and move INT8's rounding. So that a frame's result never
    depends on the frames before it, the shapes that may share a model with free ones get none.
    """
    return frozenset(input_shape(camera, imgsz, alignment) for camera in CAMERAS)


def rewrite_for_cpu(model: Any, precision: Precision, margin: int) -> None:
    """`margin` is how many rows of padding every input will have, above and below."""
    # What three of them gain depends on the kernels and the caches, and is measured only on x86.
    on_x86 = is_x86()
    if on_x86 and precision == "int8":
        cheapen_silu(model)  # first, as the margin must not change which maps it takes
    if margin:
        skip_margins(model, margin)
    if on_x86 and precision == "int8":
        stack_maps(model)
    if on_x86 and precision == "fp32":
        use_winograd(model)
