"""Our own checkpoints: safetensors, with the architecture and the class names in the metadata."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from yolo_edge.errors import YoloEdgeError
from yolo_edge.model.blueprint import blueprint_of, layers_from
from yolo_edge.model.network import Network, UnsupportedError
from yolo_edge.staging import staged

FORMAT_VERSION = 1
SUFFIX = ".safetensors"

_KEY = "yolo_edge"
_MODEL, _TRAINING = "model/", "training/"


class _Versioned(msgspec.Struct):
    checkpoint_format: int


class _Metadata(_Versioned):
    names: list[str]
    imgsz: int
    licence: str
    layers: list[dict[str, Any]]
    training: dict[str, Any]


class Stored(NamedTuple):
    network: Network
    imgsz: int
    licence: str
    training: dict[str, Any]  # how it was trained, as JSON values
    state: Mapping[str, Tensor]  # what training needs to go on, if anything


def save(path: Path, stored: Stored, half: bool) -> None:
    """`half` stores the kernels in FP16. Normalisation's statistics can exceed its range."""
    network = stored.network
    tensors = {_TRAINING + name: tensor for name, tensor in stored.state.items()}
    for name, tensor in network.state_dict().items():
        tensors[_MODEL + name] = tensor.half() if half and tensor.ndim > 1 else tensor
    metadata = _Metadata(
        FORMAT_VERSION,
        list(network.head.names),
        stored.imgsz,
        stored.licence,
        blueprint_of(network),
        stored.training,
    )
    content = safetensors.torch.save(
        {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()},
        {_KEY: msgspec.json.encode(metadata).decode()},
    )
    with staged(path) as new:
        new.write_bytes(content)


def load(path: Path) -> Stored:
    with safetensors.safe_open(path, "pt") as file:
        text = (file.metadata() or {}).get(_KEY)
        if text is None:
            raise UnsupportedError("it holds bare tensors, and `yolo-edge train` did not write it")
        version = msgspec.json.decode(text, type=_Versioned).checkpoint_format
        if version > FORMAT_VERSION:
            raise YoloEdgeError(
                f"{path} has checkpoint format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade yolo_edge."
            )
        metadata = msgspec.json.decode(text, type=_Metadata)
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118

    with torch.device("meta"):  # so that only the tensors in the file can take memory
        layers = layers_from(metadata.layers)
    weights = {
        name: tensor.float() if tensor.is_floating_point() else tensor
        for name, tensor in below(tensors, f"{_MODEL}layers.").items()
    }
    torch.nn.ModuleList(layer.module for layer in layers).load_state_dict(weights, assign=True)
    network, state = Network(layers, metadata.names), below(tensors, _TRAINING)
    return Stored(network, metadata.imgsz, metadata.licence, metadata.training, state)


def below(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name[len(prefix) :]: t for name, t in tensors.items() if name.startswith(prefix)}
