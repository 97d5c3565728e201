"""OpenVINO: the cache holds IR, which is specialised to each input shape on first use."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache as once
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolo_edge import cache
from yolo_edge.backends.interface import PROFILED_RUNS, Compiled, Loaded, Profile, agreement_of
from yolo_edge.backends.options import BuildOptions, Options
from yolo_edge.backends.self_test import run_self_test, stored_answers
from yolo_edge.bundle import Bundle, Graph, Precision
from yolo_edge.errors import UnavailableError
from yolo_edge.geometry import InputSize, Shape
from yolo_edge.host.letterbox import input_for
from yolo_edge.host.pipeline import HostPipeline
from yolo_edge.images import Image
from yolo_edge.pipeline import RawHeads
from yolo_edge.progress import Progress, silent

PRECISIONS: tuple[Precision, ...] = ("int8", "fp16", "fp32")

_IR, _BRANCHES_IR = "model.xml", "branches.xml"


class OpenVinoSession:
    def __init__(self, ir: Path, device: str, config: dict[str, Any], shape: Shape) -> None:
        model = _core().read_model(ir)
        # Static shapes are faster, and free ones crash INT8 on CPUs with AMX.
        model.reshape([1, *shape, 3])
        self._request = _core().compile_model(model, device, config).create_infer_request()
        self._outputs = [tensor.data for tensor in self._request.output_tensors]
        self._bound: NDArray[np.uint8] | None = None

    def __call__(self, tensor: NDArray[np.uint8]) -> RawHeads:
        if tensor is not self._bound:
            self._request.set_input_tensor(_openvino().Tensor(tensor, shared_memory=True))
            self._bound = tensor
        self._request.infer(share_outputs=True)
        return self._outputs

    def layer_times(self) -> dict[str, float]:
        """Mean milliseconds, if it was compiled to count them."""
        layers = self._request.profiling_info
        return {f"{n.node_name} ({n.node_type})": n.real_time.total_seconds() * 1e3 for n in layers}


class OpenVinoBranches:
    def __init__(self, ir: Path, config: dict[str, Any]) -> None:
        # On the CPU whatever runs the trunk: its shapes change with every frame.
        self._request = _core().compile_model(ir, "CPU", config).create_infer_request()

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> Sequence[NDArray[np.float32]]:
        request, wrap = self._request, _openvino().Tensor
        for index, array in enumerate(inputs):
            request.set_input_tensor(index, wrap(array, shared_memory=True))
        return list(request.infer(share_outputs=True).values())


def describe(device: str | None) -> str:
    return f"OpenVINO {_openvino().__version__.partition('-')[0]} on {_device_name(device)}"


def compile(
    bundle: Bundle, precision: Precision, options: Options, build: BuildOptions, progress: Progress
) -> Compiled:
    build.refuse_tensorrt_options("OpenVINO")
    graph = _graph(bundle, precision)
    config = _config(precision, options)
    arithmetic = "int8" if precision == "int8" else config["INFERENCE_PRECISION_HINT"]
    executes = f"{arithmetic.replace('f32', 'fp32')} on {_device_name(options.device)}"

    def make(folder: Path) -> cache.Facts:
        progress(f"Compiling OpenVINO {precision}", 0, None)
        model = _core().read_model(bundle.verified(graph.file))
        if build.shape:
            model.reshape([1, *build.shape, 3])
        _openvino().save_model(model, folder / _IR, compress_to_fp16=precision == "fp16")
        if graph.branches:
            model = _core().read_model(bundle.verified(graph.branches))
            _openvino().save_model(model, folder / _BRANCHES_IR, compress_to_fp16=False)
        del model  # before the self-test loads another copy
        shape = build.shape or stored_answers(bundle)[0].shape
        pipeline = _pipeline(folder, bundle, precision, options, shape)
        try:
            score = run_self_test(pipeline, shape, bundle, graph, precision, f"OpenVINO {executes}")
        finally:
            pipeline.close()
        return {"executes": executes, "agreement": score}

    key = {
        "graph": bundle.hashes_of(graph),
        "shape": build.shape,
        "openvino": _openvino().__version__,
        "executes": executes,
    }
    entry = cache.obtain("openvino", key, make)
    return Compiled(entry, tuple(entry.folder / name for name in entry.files))


def load(bundle: Bundle, precision: Precision, options: Options) -> Loaded:
    compiled = compile(bundle, precision, options, BuildOptions(), silent)
    pipeline = _pipeline(compiled.entry.folder, bundle, precision, options, options.imgsz)
    agreement = agreement_of(_graph(bundle, precision), compiled.entry)
    return Loaded(pipeline, compiled.executes, agreement)


def profile(
    bundle: Bundle, precision: Precision, options: Options, frames: Sequence[Image]
) -> Profile:
    folder = compile(bundle, precision, options, BuildOptions(), silent).entry.folder
    tensor = input_for(frames[0], options.imgsz, bundle.head)
    config = _config(precision, options) | {"PERF_COUNT": True}
    session = OpenVinoSession(folder / _IR, _device(options.device), config, tensor.shape[1:3])
    for _ in range(PROFILED_RUNS):
        session(tensor)
    return Profile(session.layer_times())


def _graph(bundle: Bundle, precision: Precision) -> Graph:
    return bundle.graph("host", "int8" if precision == "int8" else "fp32")


def _pipeline(
    folder: Path, bundle: Bundle, precision: Precision, options: Options, imgsz: InputSize
) -> HostPipeline:
    device, config = _device(options.device), _config(precision, options)
    branches = None
    if (folder / _BRANCHES_IR).exists():
        on_cpu = _config("fp32", replace(options, device="CPU"))
        branches = OpenVinoBranches(folder / _BRANCHES_IR, on_cpu)
    session_for = partial(OpenVinoSession, folder / _IR, device, config)
    return HostPipeline(session_for, bundle.head, imgsz, branches)


def _config(precision: Precision, options: Options) -> dict[str, Any]:
    device = _device(options.device)
    abilities = _core().get_property(device, "OPTIMIZATION_CAPABILITIES")
    config: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY"}
    if options.threads and device == "CPU":
        config["INFERENCE_NUM_THREADS"] = options.threads
    # Left alone, OpenVINO computes "FP32" in 16 bits wherever it can.
    kinds = {"fp32": ["FP32"], "fp16": ["BF16", "FP16"], "int8": ["INT8"]}[precision]
    kind = next((kind for kind in kinds if kind in abilities), None)
    if kind is None:
        raise UnavailableError(f"{_device_name(device)} has no {precision} arithmetic in OpenVINO.")
    if precision != "int8" or device == "CPU":
        config["INFERENCE_PRECISION_HINT"] = {"BF16": "bf16", "FP16": "f16"}.get(kind, "f32")
    return config


def _device(device: str | None) -> str:
    return "CPU" if device is None else device.upper()


def _device_name(device: str | None) -> str:
    try:
        return str(_core().get_property(_device(device), "FULL_DEVICE_NAME")).strip()
    except RuntimeError:
        present = ", ".join(_core().available_devices)
        raise UnavailableError(f"OpenVINO has no device {device!r} here, only {present}.") from None


@once
def _core() -> Any:
    return _openvino().Core()


@once
def _openvino() -> Any:
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")  # or the import itself calls home
    try:
        import openvino
    except ImportError as error:
        raise UnavailableError(f"{error}. Install it with `pip install openvino`.") from error
    return openvino
