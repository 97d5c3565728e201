"""From IR to a compiled model, which is kept on disk for the next start."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache as once
from functools import partial
from pathlib import Path
from typing import Any

from yolo_edge import cache
from yolo_edge.backends.openvino.rewrites import rewrite_for_cpu
from yolo_edge.backends.openvino.rewrites.one_level import Part, one_level
from yolo_edge.backends.openvino.runtime import core, device_name, library
from yolo_edge.bundle import Precision
from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import Shape

_BLOBS, _BLOB, _BLOB_BYTES = "openvino-compiled", "model.blob", 2 << 30


@dataclass(frozen=True)
class Source:
    ir: Path
    device: str
    precision: Precision
    config: dict[str, Any]
    tuned: frozenset[Shape] = frozenset()  # the shapes that get the CPU's rewrites
    part: Part | None = None  # of a branch graph


def compiled_model(source: Source, shape: Shape | None = None, margin: int = 0) -> Any:
    """With a `margin`, it may take fewer rows than `shape` has: the middle ones."""
    model = core().read_model(source.ir)
    if source.part:
        model = one_level(model, source.part)
    if shape:
        model.reshape([1, *shape, 3])
    if shape in source.tuned:
        rewrite_for_cpu(model, source.precision, margin)
    return core().compile_model(model, source.device, source.config)


def through_cache(
    hashes: dict[str, str], source: Source, shape: Shape | None = None, margin: int = 0
) -> Any:
    """Loading a compiled model is several times faster than compiling it."""
    fresh = once(partial(compiled_model, source, shape, margin))
    device, config = source.device, source.config

    def make(folder: Path) -> cache.Facts:
        (folder / _BLOB).write_bytes(fresh().export_model().getbuffer())
        return {}

    abilities = core().get_property(device, "OPTIMIZATION_CAPABILITIES")
    key: cache.Key = {
        "files": hashes,
        "ir": source.ir.name,
        "shape": shape,
        "part": source.part,
        "tuned": shape in source.tuned,
        "margin": margin,
        "config": config,
        "openvino": library().__version__,
        "device": [device_name(device), *abilities],
    }
    with suppress(YoloEdgeError, OSError, RuntimeError):  # a running robot must not need the disk
        entry = cache.obtain(_BLOBS, key, make)
        if not fresh.cache_info().currsize:
            return core().import_model((entry.folder / _BLOB).read_bytes(), device, config)
        cache.trim(_BLOBS, _BLOB_BYTES)
    return fresh()
