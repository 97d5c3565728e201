"""OpenVINO: the cache holds IR, and that compiled for each input shape that has been met."""

from collections.abc import Sequence
from contextlib import suppress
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
from yolo_edge.backends.self_test import identity_of, run_self_test, stored_answers
from yolo_edge.bundle import Bundle, Graph, Precision
from yolo_edge.errors import UnavailableError, YoloEdgeError
from yolo_edge.geometry import InputSize, Shape
from yolo_edge.host.letterbox import input_for
from yolo_edge.host.pipeline import HostPipeline, shapes_that_fit
from yolo_edge.images import Image
from yolo_edge.pipeline import RawHeads
from yolo_edge.progress import Progress, silent

PRECISIONS: tuple[Precision, ...] = ("int8", "fp16", "fp32")

_IR, _BRANCHES_IR = "model.xml", "branches.xml"
_BLOBS, _BLOB, _BLOB_BYTES = "openvino-compiled", "model.blob", 2 << 30


class OpenVinoSession:
    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()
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
    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()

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
        _save(model, folder / _IR, half=precision == "fp16")
        if graph.branches:
            model = _core().read_model(bundle.verified(graph.branches))
            _save(model, folder / _BRANCHES_IR, half=False)
        del model  # before the self-test loads another copy
        shape = build.shape or stored_answers(bundle)[0].shape
        pipeline = _pipeline(folder, None, bundle, precision, options, shape)
        try:
            score = run_self_test(pipeline, shape, bundle, graph, precision, f"OpenVINO {executes}")
        finally:
            pipeline.close()
        return {"executes": executes, "agreement": score}

    key = {
        **identity_of(bundle, graph),
        "shape": build.shape,
        "openvino": _openvino().__version__,
        "executes": executes,
    }
    entry = cache.obtain("openvino", key, make)
    return Compiled(entry, tuple(entry.folder / name for name in entry.files))


def load(bundle: Bundle, precision: Precision, options: Options) -> Loaded:
    compiled = compile(bundle, precision, options, BuildOptions(), silent)
    entry = compiled.entry
    pipeline = _pipeline(entry.folder, entry.files, bundle, precision, options, options.imgsz)
    agreement = agreement_of(_graph(bundle, precision), compiled.entry)
    return Loaded(pipeline, compiled.executes, agreement)


def profile(
    bundle: Bundle, precision: Precision, options: Options, frames: Sequence[Image]
) -> Profile:
    folder = compile(bundle, precision, options, BuildOptions(), silent).entry.folder
    tensor = input_for(frames[0], options.imgsz, bundle.head)
    config = _config(precision, options) | {"PERF_COUNT": True}
    session = OpenVinoSession(
        _compiled(folder / _IR, _device(options.device), config, tensor.shape[1:3])
    )
    for _ in range(PROFILED_RUNS):
        session(tensor)
    return Profile(session.layer_times())


def _graph(bundle: Bundle, precision: Precision) -> Graph:
    return bundle.graph("host", "int8" if precision == "int8" else "fp32")


def _save(model: Any, path: Path, half: bool) -> None:
    try:
        _openvino().save_model(model, path, compress_to_fp16=half)
    except RuntimeError as error:  # which does not say why
        raise YoloEdgeError(
            f"Cannot write the cache at {cache.root()}. Is the disk full?"
        ) from error


def _pipeline(
    folder: Path,
    hashes: dict[str, str] | None,  # of the folder's files, once it is in the cache
    bundle: Bundle,
    precision: Precision,
    options: Options,
    imgsz: InputSize,
) -> HostPipeline:
    device, config = _device(options.device), _config(precision, options)
    compiled = partial(_through_cache, hashes) if hashes else _compiled
    branches = None
    if (
        folder / _BRANCHES_IR
    ).exists():  # on the CPU whatever runs the trunk: its shapes keep changing
        on_cpu = _config("fp32", replace(options, device="CPU"))
        branches = OpenVinoBranches(compiled(folder / _BRANCHES_IR, "CPU", on_cpu, None))
    return HostPipeline(
        lambda shape: OpenVinoSession(compiled(folder / _IR, device, config, shape)),
        bundle.head,
        imgsz,
        branches,
        shapes_that_fit((folder / _IR).with_suffix(".bin").stat().st_size, imgsz),
    )


def _compiled(ir: Path, device: str, config: dict[str, Any], shape: Shape | None) -> Any:
    model = _core().read_model(ir)
    if shape:  # static shapes are faster, and free ones crash INT8 on CPUs with AMX
        model.reshape([1, *shape, 3])
    return _core().compile_model(model, device, config)


def _through_cache(
    hashes: dict[str, str], ir: Path, device: str, config: dict[str, Any], shape: Shape | None
) -> Any:
    """Loading a compiled model takes a sixth of the time that compiling it does."""
    fresh = once(partial(_compiled, ir, device, config, shape))

    def make(folder: Path) -> cache.Facts:
        (folder / _BLOB).write_bytes(fresh().export_model().getbuffer())
        return {}

    abilities = _core().get_property(device, "OPTIMIZATION_CAPABILITIES")
    key = {"files": hashes, "ir": ir.name, "shape": shape, "config": config}
    key |= {"openvino": _openvino().__version__, "device": [_device_name(device), *abilities]}
    with suppress(YoloEdgeError, OSError, RuntimeError):  # a running robot must not need the disk
        entry = cache.obtain(_BLOBS, key, make)
        if not fresh.cache_info().currsize:
            return _core().import_model((entry.folder / _BLOB).read_bytes(), device, config)
        cache.trim(_BLOBS, _BLOB_BYTES)
    return fresh()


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
    try:
        import openvino
    except ImportError as error:
        raise UnavailableError(f"{error}. Install it with `pip install openvino`.") from error
    return openvino
