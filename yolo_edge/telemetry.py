"""OpenVINO and ONNX Runtime both call home unless told not to before they are first imported.

Other libraries import them too, such as onnxsim, so this runs as soon as yolo_edge is imported.
"""

import os

OPT_OUTS = {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}


def opt_out() -> None:
    for name, value in OPT_OUTS.items():
        os.environ.setdefault(name, value)
