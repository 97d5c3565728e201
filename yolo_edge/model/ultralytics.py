"""Translate the module tree in an Ultralytics checkpoint into our blocks.

Widths, strides, padding and epsilon come from the leaves, not from the stored YAML, so pruned and
custom models need no special case. Every module and tensor is used or knowingly ignored.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from yolo_edge.model.blocks import SPPF, Bottleneck, C2f, Concat, Conv
from yolo_edge.model.heads import DecoupledHead
from yolo_edge.model.inert_pickle import Record
from yolo_edge.model.network import Layer, Network


class UnsupportedError(Exception):
    """The checkpoint is readable, but holds something that we cannot reproduce."""


class Part:
    """One pickled module, which tracks what has been taken from it."""

    def __init__(self, record: Record, where: str) -> None:
        self.where, self.path = where, record.path
        self.kind = record.path.rpartition(".")[2]
        self.attributes: dict[str, Any] = record.state
        members = {**record.state["_parameters"], **record.state["_buffers"]}
        members |= record.state["_modules"]
        self.unused = {name: member for name, member in members.items() if member is not None}

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    def child(self, name: str) -> Part:
        return Part(self.unused.pop(name), f"{self.where}.{name}".lstrip("."))

    def children(self) -> Iterator[Part]:
        return (self.child(name) for name in list(self.unused))

    def module(self, name: str) -> nn.Module:
        return translate(self.child(name))

    def modules(self, name: str) -> list[nn.Module]:
        return [translate(part) for part in self.child(name).children()]

    def fill(self, module: nn.Module) -> nn.Module:
        module.load_state_dict({name: self.unused.pop(name) for name in module.state_dict()})
        if not all(tensor.isfinite().all() for tensor in module.state_dict().values()):
            raise self.unsupported("has NaN or infinite weights")
        return module

    def expect(self, **expected: Any) -> None:
        """Refuse settings, where the checkpoint has them, that would change the block's meaning."""
        for attribute, value in expected.items():
            if self.attributes.get(attribute, value) != value:
                raise self.unsupported(f"has {attribute}={self[attribute]!r}; expected {value!r}")

    def unsupported(self, problem: str) -> UnsupportedError:
        return UnsupportedError(f"layer {self.where} ({self.path}) {problem}")


def network_of(checkpoint: Any) -> Network:
    stored = checkpoint if isinstance(checkpoint, dict) else {"model": checkpoint}
    record = stored.get("ema") or stored.get("model")
    if not isinstance(record, Record):
        raise UnsupportedError("it holds no model, perhaps only a state_dict")
    model = Part(record, "")
    layers = [
        Layer(translate(part), part["f"] if isinstance(part["f"], list) else [part["f"]])
        for part in model.child("model").children()
    ]
    names = model["names"]
    in_order = [names[index] for index in range(len(names))]  # a list, or a map from the id
    return Network(layers, [str(name) for name in in_order])


def translate(part: Part) -> nn.Module:
    known_origin = part.path.startswith(("ultralytics.nn.", "torch.nn."))
    if not known_origin or part.kind not in _TRANSLATORS:
        raise part.unsupported("is not one of YOLOv8's detection blocks")
    module = _TRANSLATORS[part.kind](part)
    if part.unused:
        raise part.unsupported(f"has parts that YOLOv8's does not: {', '.join(part.unused)}")
    return module


def _conv2d(part: Part) -> nn.Module:
    part.expect(padding_mode="zeros")
    outputs, inputs, *kernel = part.unused["weight"].shape
    settings = {name: part[name] for name in ("stride", "padding", "dilation", "groups")}
    biased = "bias" in part.unused
    size = (kernel[0], kernel[1])
    return part.fill(nn.Conv2d(inputs * part["groups"], outputs, size, bias=biased, **settings))


def _batch_norm(part: Part) -> nn.Module:
    return part.fill(nn.BatchNorm2d(len(part.unused["weight"]), part["eps"], part["momentum"]))


def _conv(part: Part) -> nn.Module:
    conv = part.module("conv")
    if not isinstance(conv, nn.Conv2d):
        raise part.unsupported("does not start with a convolution")
    norm = part.module("bn") if "bn" in part.unused else nn.Identity()  # absent once fused
    return Conv(conv, norm, part.module("act"))


def _c2f(part: Part) -> nn.Module:
    expand, units = part.module("cv1"), part.modules("m")
    chained = _convolutions(units[0])[0].in_channels
    widths = (_convolutions(expand)[0].out_channels - chained, chained)
    return C2f(expand, widths, units, part.module("cv2"))


def _sppf(part: Part) -> nn.Module:
    part.expect(n=3, add=False)
    return SPPF(part.module("cv1"), part.module("m"), part.module("cv2"))


def _max_pool(part: Part) -> nn.Module:
    settings = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
    return nn.MaxPool2d(**{name: part[name] for name in settings})


def _upsample(part: Part) -> nn.Module:
    part.expect(mode="nearest", size=None)
    return nn.Upsample(scale_factor=part["scale_factor"])


def _concat(part: Part) -> nn.Module:
    part.expect(d=1)
    return Concat()


def _detect(part: Part) -> nn.Module:
    # The runtime takes the mean of the bins itself, which is all that this fixed layer does.
    expectation = part.child("dfl")
    if expectation.kind != "Identity":
        weights = expectation.child("conv").unused["weight"].flatten().float()
        if not torch.equal(weights, torch.arange(len(weights)).float()):
            raise expectation.unsupported("has trained weights in place of 0, 1, 2, ...")
    return DecoupledHead(scores=part.modules("cv3"), boxes=part.modules("cv2"))


def _convolutions(module: nn.Module) -> list[nn.Conv2d]:
    return [inner for inner in module.modules() if isinstance(inner, nn.Conv2d)]


_TRANSLATORS: dict[str, Callable[[Part], nn.Module]] = {
    "Conv2d": _conv2d,
    "BatchNorm2d": _batch_norm,
    "SiLU": lambda part: nn.SiLU(),
    "ReLU": lambda part: nn.ReLU(),
    "LeakyReLU": lambda part: nn.LeakyReLU(part["negative_slope"]),
    "Identity": lambda part: nn.Identity(),
    "MaxPool2d": _max_pool,
    "Upsample": _upsample,
    "Sequential": lambda part: nn.Sequential(*map(translate, part.children())),
    "Conv": _conv,
    "Bottleneck": lambda part: Bottleneck(part.module("cv1"), part.module("cv2"), part["add"]),
    "C2f": _c2f,
    "SPPF": _sppf,
    "Concat": _concat,
    "Detect": _detect,
}
