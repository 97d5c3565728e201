"""The model that a run starts from: a new one, or a checkpoint with its last layers refitted."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import checked_size, largest_shape
from yolo_edge.model import stored
from yolo_edge.model.anchor_heads import AnchorHead
from yolo_edge.model.architectures import NAMES_TEXT, task_of, untrained
from yolo_edge.model.checkpoint import read_checkpoint
from yolo_edge.model.heads import ClassHead, DecoupledHead, bias_of, last_conv
from yolo_edge.model.network import Network
from yolo_edge.train.data import Description, describe

OWN_LICENCE = "that of whoever trained them: made from scratch, with no upstream weights"

_OBJECTS_EXPECTED = 5  # per picture and level, which sets the scores that training starts from


class Start(NamedTuple):
    model: stored.Stored
    dataset: Description
    is_new: bool
    refining: bool  # it knows most of the classes already


def starting_point(model: str | os.PathLike[str], data: Path, imgsz: int | None) -> Start:
    known: Sequence[str]
    if task := task_of(str(model)):
        dataset = describe(data, task)
        network, known = untrained(str(model), dataset.names, dataset.joints or 0), ()
        usual, licence = 224 if task == "classify" else 640, OWN_LICENCE
    else:
        if not Path(model).is_file() or Path(model).suffix.lower() not in (".pt", stored.SUFFIX):
            raise YoloEdgeError(
                f"{model} is neither a .pt or {stored.SUFFIX} file nor an architecture. "
                f"The architectures are {NAMES_TEXT}."
            )
        checkpoint = read_checkpoint(model)
        network, known = checkpoint.network, checkpoint.network.head.names
        dataset = describe(data, network.head.task)
        usual, licence = max(largest_shape(checkpoint.imgsz)), checkpoint.source.licence
    size = checked_size(usual if imgsz is None else imgsz, network.head)
    if isinstance(imgsz, (tuple, list)):
        raise YoloEdgeError(f"imgsz={imgsz!r}: training takes one number, the side of a square.")
    side = max(largest_shape(size))
    refining = _refit(network, known, dataset, side) > len(dataset.names) / 2
    return Start(stored.Stored(network, side, licence, {}, {}), dataset, not known, refining)


def _refit(network: Network, known: Sequence[str], dataset: Description, imgsz: int) -> int:
    """Return how many classes it knows by name. They keep their weights; others start unlikely."""
    head, names = network.head, dataset.names
    rows = {name.casefold(): row for row, name in enumerate(known)}
    kept = list(range(len(names))) if names == known else [rows.get(n.casefold()) for n in names]
    extras = 3 * dataset.joints if head.task == "pose" and dataset.joints else head.extras

    def rare(stride: int, ways: int) -> float:
        return math.log(min(_OBJECTS_EXPECTED / ways / (imgsz / stride) ** 2, 0.1))

    for module in network.layers[-1].modules():
        if isinstance(module, ClassHead):
            _keep_rows(module.linear, kept, 0)
        elif isinstance(module, DecoupledHead):
            for branch, stride in zip(module.scores, head.strides, strict=True):
                _keep_rows(last_conv(branch), kept, rare(stride, len(names)))
            for branch in module.extras if extras != head.extras else ():
                _keep_rows(last_conv(branch), [None] * extras, 0)
        elif isinstance(module, AnchorHead):
            strides = iter(head.strides)
            own = [*range(5), *(None if row is None else 5 + row for row in kept)]
            for predictor, level in zip(module.predictors, module.anchors, strict=True):
                conv, count = last_conv(predictor), len(level.sizes)
                firsts = range(0, conv.out_channels, 5 + module.classes)
                wanted = [None if row is None else first + row for first in firsts for row in own]
                _keep_rows(conv, wanted, -math.log(len(names)))
                if not known:
                    objectness = [rare(next(strides), count) for _ in range(count)]
                    bias_of(conv)[4 :: len(own)] = torch.tensor(objectness)
            module.classes = len(names)
    network.head = replace(head, names=names, extras=extras)
    return sum(row is not None for row in kept)


def _keep_rows(conv: nn.Conv2d, rows: Sequence[int | None], bias: float) -> None:
    """Give it an output for each row: that one of its own, or for None a new one with this bias."""
    new = nn.Conv2d(conv.in_channels, len(rows), 1)
    bias_of(new).fill_(bias)
    for index, row in enumerate(rows):
        if row is not None:
            new.weight.data[index], bias_of(new)[index] = conv.weight.data[row], bias_of(conv)[row]
    conv.weight, conv.bias, conv.out_channels = new.weight, new.bias, len(rows)
