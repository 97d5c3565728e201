"""From a path or a hub name to the reference model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from yolo_edge import limits
from yolo_edge.bundle import Source
from yolo_edge.errors import YoloEdgeError
from yolo_edge.files import read_names, sha256_of
from yolo_edge.geometry import InputSize, round_up
from yolo_edge.model import hub, inert_pickle, stored
from yolo_edge.model.darknet import read_darknet
from yolo_edge.model.network import Network, UnsupportedError
from yolo_edge.model.ultralytics import network_of, trained_size
from yolo_edge.model.ultralytics.exported import read_exported

_DARKNET = (".cfg", ".weights")
_UNSTATED = f"not stated in the file; Ultralytics' own are {hub.LICENCE}, and YOLOv5's GPL-3.0"


@dataclass(frozen=True)
class Checkpoint:
    network: Network
    source: Source
    imgsz: InputSize  # that it was trained or exported at


def load_checkpoint(
    model: str | os.PathLike[str],
    nms: bool | None = None,
    weights: Path | None = None,
    names: Path | None = None,
) -> Checkpoint:
    """Ready to trace. `nms` chooses between two heads, and `names` replace the model's."""
    checkpoint = read_checkpoint(model, weights)
    checkpoint.network.deploy(nms)
    head = checkpoint.network.head
    if nms not in (None, head.nms):
        raise YoloEdgeError(f"{model} has no {'head for NMS' if nms else 'NMS-free head'}.")
    if names is None and Path(model).suffix.lower() in _DARKNET:
        names = _names_beside(Path(model), len(head.names))
    if names:
        listed = tuple(read_names(names))
        if len(listed) != len(head.names):
            raise YoloEdgeError(f"{names} has {len(listed)} names for {len(head.names)} classes.")
        checkpoint.network.head = replace(head, names=listed)
    return checkpoint


def read_checkpoint(model: str | os.PathLike[str], weights: Path | None = None) -> Checkpoint:
    """As it was trained. `weights` go with a Darknet cfg."""
    path = Path(model)
    if not path.is_file():
        if str(model) not in hub.NAMES:
            raise YoloEdgeError(
                f"{model}: no such file. Pass our .safetensors, an Ultralytics .pt or .onnx, a "
                f"Darknet .cfg, or one of the names {', '.join(hub.NAMES)} to download it."
            )
        path = hub.download(str(model))
    suffix = path.suffix.lower()
    if weights and suffix != ".cfg":
        raise YoloEdgeError(f"--weights goes with a Darknet .cfg, not with {model}.")
    limits.check_size(path, limits.CHECKPOINT_BYTES)
    with reading(model):
        if suffix in _DARKNET:
            return _darknet(path, weights)
        return {".onnx": _onnx, stored.SUFFIX: _ours}.get(suffix, _pickled)(path)


@contextmanager
def reading(model: str | os.PathLike[str]) -> Iterator[None]:
    """Names the file in whatever goes wrong with it."""
    try:
        yield
    except UnsupportedError as error:
        raise YoloEdgeError(f"Cannot convert {model}: {error}.") from error
    except YoloEdgeError:
        raise
    except Exception as error:  # a foreign or damaged file can fail in any way
        raise YoloEdgeError(
            f"{model} is damaged or is not a YOLO model ({type(error).__name__}: {error}). "
            "Check that the whole file was copied."
        ) from error


def _ours(path: Path) -> Checkpoint:
    read = stored.load(path)
    return Checkpoint(read.network, _source(path, read.licence), read.imgsz)


def _pickled(path: Path) -> Checkpoint:
    records = inert_pickle.load(path)
    network = network_of(records)
    stated = records.get("license") if isinstance(records, dict) else None
    imgsz = trained_size(records) or (224 if network.head.task == "classify" else 640)
    source = _source(path, stated if isinstance(stated, str) else _UNSTATED)
    return Checkpoint(network, source, round_up(imgsz, network.head.alignment))


def _onnx(path: Path) -> Checkpoint:
    read = read_exported(path)
    return Checkpoint(read.network, _source(path, read.licence or _UNSTATED), read.imgsz)


def _darknet(path: Path, weights: Path | None) -> Checkpoint:
    is_cfg = path.suffix.lower() == ".cfg"
    cfg = path if is_cfg else path.with_suffix(".cfg")
    weights = weights or (path.with_suffix(".weights") if is_cfg else path)
    for needed in (cfg, weights):
        if not needed.is_file():
            raise YoloEdgeError(
                f"{needed}: no such file. A Darknet model is `export MODEL.cfg --weights FILE`."
            )
    network, shape = read_darknet(cfg, weights)
    return Checkpoint(network, _source(weights, "not stated: Darknet files carry none"), shape)


def _names_beside(path: Path, classes: int) -> Path | None:
    """The model's namesake, or else the folder's only list of the right length."""
    if path.with_suffix(".names").is_file():
        return path.with_suffix(".names")
    fitting = [file for file in path.parent.glob("*.names") if len(read_names(file)) == classes]
    return fitting[0] if len(fitting) == 1 else None


def _source(path: Path, licence: str) -> Source:
    return Source(path.name, sha256_of(path), licence)
