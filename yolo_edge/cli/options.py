"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import InputSize, Shape

BundlePath = Annotated[Path, Argument(metavar="BUNDLE", help="A folder that `export` wrote.")]
Backend = Annotated[str, Option(help="auto, tensorrt, openvino or onnxruntime.")]
Precision = Annotated[str, Option(help="auto, int8, fp16 or fp32.")]
Imgsz = Annotated[
    str | None,
    Option(
        help="The network input's longest side, or WIDTHxHEIGHT to pin it.",
        show_default="the bundle's",
    ),
]
Device = Annotated[
    str | None, Option(help="For TensorRT, cuda:N or dla:N. For OpenVINO, CPU, GPU or NPU.")
]
Threads = Annotated[int | None, Option(min=1, help="CPU threads for inference.")]
Iou = Annotated[
    float | None,
    Option(
        help="Suppress boxes that overlap a better one by more than this.",
        show_default="0.7; 0.45 with anchors",
    ),
]
Labels = Annotated[
    Path | None,
    Option(help="A COCO JSON file, or another folder of label files. Only its images are scored."),
]
JsonReport = Annotated[Path | None, Option("--json", help="Also write the figures to this file.")]
Force = Annotated[bool, Option("--force", help="Replace files that yolo-edge did not write.")]

_MAX_FRAME_SIDE = 16384


def parse_size(text: str | None) -> InputSize | None:
    if text is None:
        return None
    return int(text) if text.isdecimal() else parse_shape(text, "--imgsz", "a number or ")


def parse_shape(text: str, option: str, alternative: str = "") -> Shape:
    match = re.fullmatch(r"(\d+)[xX](\d+)", text)
    if match is None or not all(0 < int(side) <= _MAX_FRAME_SIDE for side in match.groups()):
        raise YoloEdgeError(
            f"{option} {text}: expected {alternative}WIDTHxHEIGHT, such as 640x384."
        )
    return int(match[2]), int(match[1])
