"""From IR to a compiled model, which is kept on disk for the next start."""

from contextlib import suppress
from functools import cache as once
from functools import partial
from pathlib import Path
from typing import Any

from yolo_edge import cache
from yolo_edge.backends.openvino.runtime import core, device_name, library
from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import Shape

_BLOBS, _BLOB, _BLOB_BYTES = "openvino-compiled", "model.blob", 2 << 30


def compiled_model(ir: Path, device: str, config: dict[str, Any], shape: Shape | None) -> Any:
    model = core().read_model(ir)
    if shape:
        model.reshape([1, *shape, 3])
    return core().compile_model(model, device, config)


def through_cache(
    hashes: dict[str, str], ir: Path, device: str, config: dict[str, Any], shape: Shape | None
) -> Any:
    """Loading a compiled model takes a sixth of the time that compiling it does."""
    fresh = once(partial(compiled_model, ir, device, config, shape))

    def make(folder: Path) -> cache.Facts:
        (folder / _BLOB).write_bytes(fresh().export_model().getbuffer())
        return {}

    abilities = core().get_property(device, "OPTIMIZATION_CAPABILITIES")
    key: cache.Key = {"files": hashes, "ir": ir.name, "shape": shape, "config": config}
    key |= {"openvino": library().__version__, "device": [device_name(device), *abilities]}
    with suppress(YoloEdgeError, OSError, RuntimeError):  # a running robot must not need the disk
        entry = cache.obtain(_BLOBS, key, make)
        if not fresh.cache_info().currsize:
            return core().import_model((entry.folder / _BLOB).read_bytes(), device, config)
        cache.trim(_BLOBS, _BLOB_BYTES)
    return fresh()
