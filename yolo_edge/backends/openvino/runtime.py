"""OpenVINO itself: its devices, and the settings that give each precision."""

from functools import cache as once
from pathlib import Path
from typing import Any

import cv2

from yolo_edge.backends.options import Options
from yolo_edge.bundle import Precision
from yolo_edge.errors import UnavailableError

_AVX2 = 11  # OpenCV's number for it


def config_for(precision: Precision, options: Options, beside: bool = False) -> dict[str, Any]:
    device = device_of(options.device)
    abilities = core().get_property(device, "OPTIMIZATION_CAPABILITIES")
    config: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY"}
    if options.threads and device == "CPU":
        config["INFERENCE_NUM_THREADS"] = options.threads
    if beside:  # else models that run at once would all take the first cores
        config["ENABLE_CPU_PINNING"] = False
    # Left alone, OpenVINO computes "FP32" in 16 bits wherever it can.
    kinds = {"fp32": ["FP32"], "fp16": ["BF16", "FP16"], "int8": ["INT8"]}[precision]
    kind = next((kind for kind in kinds if kind in abilities), None)
    if kind is None:
        raise UnavailableError(f"{device_name(device)} has no {precision} arithmetic in OpenVINO.")
    if precision != "int8" or device == "CPU":
        config["INFERENCE_PRECISION_HINT"] = {"BF16": "bf16", "FP16": "f16"}.get(kind, "f32")
    return config


def threads_for_each(models: int, options: Options) -> int:
    """If that many ran at once; 0 if the CPU's threads cannot be shared out evenly."""
    if device_of(options.device) != "CPU":
        return 0
    _, usable = core().get_property("CPU", "RANGE_FOR_STREAMS")
    each, spare = divmod(min(options.threads or usable, usable), models)
    return 0 if spare else int(each)


def takes_free_shapes(precision: Precision, device: str) -> bool:
    """Free shapes crash INT8 on CPUs with AMX, and other devices recompile for each or refuse."""
    if device != "CPU":
        return False
    if precision != "int8" or not has_bf16():
        return True  # every CPU with AMX has bf16
    flags = Path("/proc/cpuinfo")
    return flags.exists() and b"amx" not in flags.read_bytes()


def runs_on_cpu(compiled: Any) -> bool:
    return bool(compiled.get_property("EXECUTION_DEVICES") == ["CPU"])


def has_bf16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def is_x86() -> bool:
    """With AVX2 at least, as wherever speed has been measured."""
    return bool(cv2.checkHardwareSupport(_AVX2))


def device_of(device: str | None) -> str:
    return "CPU" if device is None else device.upper()


def device_name(device: str | None) -> str:
    try:
        return str(core().get_property(device_of(device), "FULL_DEVICE_NAME")).strip()
    except RuntimeError:
        present = ", ".join(core().available_devices)
        raise UnavailableError(f"OpenVINO has no device {device!r} here, only {present}.") from None


@once
def core() -> Any:
    return library().Core()


@once
def library() -> Any:
    try:
        import openvino
    except ImportError as error:
        raise UnavailableError(f"{error}. Install it with `pip install openvino`.") from error
    return openvino
