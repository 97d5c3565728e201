"""From a path or a hub name to the reference model."""

import os
from dataclasses import dataclass
from pathlib import Path

from yolo_edge.bundle import Source
from yolo_edge.errors import YoloEdgeError
from yolo_edge.files import sha256_of
from yolo_edge.model import hub, inert_pickle
from yolo_edge.model.network import Network
from yolo_edge.model.ultralytics import UnsupportedError, network_of


@dataclass(frozen=True)
class Checkpoint:
    network: Network
    source: Source


def load_checkpoint(model: str | os.PathLike[str]) -> Checkpoint:
    path = Path(model)
    if not path.is_file():
        if str(model) not in hub.NAMES:
            raise YoloEdgeError(
                f"{model}: no such file. Pass an Ultralytics .pt checkpoint, or one of the names "
                f"{', '.join(hub.NAMES)} to download it."
            )
        path = hub.download(str(model))
    try:
        stored = inert_pickle.load(path)
        network = network_of(stored)
    except UnsupportedError as error:
        raise YoloEdgeError(f"Cannot convert {model}: {error}.") from error
    except Exception as error:  # a foreign or damaged pickle can fail in any way
        raise YoloEdgeError(
            f"{model} is damaged or is not an Ultralytics checkpoint "
            f"({type(error).__name__}: {error}). Check that the whole file was copied."
        ) from error
    stated = stored.get("license") if isinstance(stored, dict) else None
    licence = stated if isinstance(stated, str) else f"not stated; Ultralytics' is {hub.LICENCE}"
    return Checkpoint(network, Source(path.name, sha256_of(path), licence))
