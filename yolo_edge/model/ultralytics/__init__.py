"""Translate the module tree in an Ultralytics or YOLOv5 checkpoint into our blocks.

Widths, strides, padding and epsilon come from the leaves, not from the stored YAML, so pruned and
custom models need no special case. Every module and tensor is used or knowingly ignored.
"""

from collections.abc import Sequence
from typing import Any

from yolo_edge.model.inert_pickle import Record
from yolo_edge.model.network import Layer, Network, UnsupportedError
from yolo_edge.model.ultralytics.blocks import BLOCKS
from yolo_edge.model.ultralytics.heads import HEADS
from yolo_edge.model.ultralytics.part import Part


def network_of(checkpoint: Any) -> Network:
    stored = checkpoint if isinstance(checkpoint, dict) else {"model": checkpoint}
    record = stored.get("ema") or stored.get("model")
    if not isinstance(record, Record):
        raise UnsupportedError("it holds no model, perhaps only a state_dict")
    model = Part(record, "", BLOCKS | HEADS)
    layers = [
        Layer(part.translated(), part["f"] if isinstance(part["f"], list) else [part["f"]])
        for part in model.child("model").children()
    ]
    return Network(layers, names_in_order(model["names"]))


def names_in_order(names: Sequence[Any] | dict[int, Any]) -> list[str]:
    return [str(names[class_id]) for class_id in range(len(names))]


def trained_size(checkpoint: Any) -> int | None:
    """The longest side that it was trained at, where the checkpoint says."""
    stored = checkpoint if isinstance(checkpoint, dict) else {}
    settings = stored.get("train_args") or stored.get("opt")
    size = settings.get("imgsz") if isinstance(settings, dict) else None
    return size if isinstance(size, int) else None
