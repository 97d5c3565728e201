"""A network's structure as JSON: each module is its class's name and its constructor's arguments.

These names are part of the checkpoint format. Add to them, and never rename one.
"""

from typing import Any

from torch import nn

from yolo_edge.model import blocks, heads
from yolo_edge.model.anchor_heads import AnchorHead
from yolo_edge.model.attention import Attention
from yolo_edge.model.network import Layer, Network, UnsupportedError

_CONVOLUTION = "in_channels out_channels kernel_size stride padding dilation groups bias"
_ARGUMENTS: dict[type[nn.Module], str] = {
    nn.Conv2d: _CONVOLUTION,
    nn.ConvTranspose2d: _CONVOLUTION,
    nn.BatchNorm2d: "num_features eps momentum",
    nn.SiLU: "",
    nn.ReLU: "",
    nn.LeakyReLU: "negative_slope",
    nn.Identity: "",
    nn.MaxPool2d: "kernel_size stride padding dilation ceil_mode",
    nn.Upsample: "scale_factor",
    blocks.Conv: "conv norm activation",
    blocks.Bottleneck: "first second shortcut",
    blocks.C2f: "expand widths units merge",
    blocks.C3: "worked bypass merge",
    blocks.Concat: "",
    blocks.HalfBypass: "expand widths worked units merge",
    blocks.Residual: "inner",
    blocks.SPPF: "reduce pool merge",
    blocks.TwoKernels: "large small activation",
    Attention: "qkv position project heads widths scale",
    AnchorHead: "predictors anchors classes",
    heads.ClassHead: "conv linear",
    heads.DecoupledHead: "scores boxes extras prototypes task nms",
    heads.DualHead: "many one nms",
    heads.Prototypes: "body coarser",
    heads.SigmoidAngle: "",
}
_KINDS = {kind.__name__: kind for kind in _ARGUMENTS}


def blueprint_of(network: Network) -> list[dict[str, Any]]:
    layers = zip(network.layers, network.sources, strict=True)
    return [{"module": _described(module), "sources": sources} for module, sources in layers]


def layers_from(blueprint: list[dict[str, Any]]) -> list[Layer]:
    return [Layer(_built(layer["module"]), layer["sources"]) for layer in blueprint]


def _described(value: Any) -> Any:
    if isinstance(value, nn.Sequential):
        return {"kind": "Sequential", "steps": [_described(step) for step in value]}
    if isinstance(value, (nn.ModuleList, list, tuple)):
        return [_described(item) for item in value]
    if not isinstance(value, nn.Module):
        return value
    arguments = {name: getattr(value, name) for name in _ARGUMENTS[type(value)].split()}
    if "bias" in arguments:
        arguments["bias"] = arguments["bias"] is not None
    return {"kind": type(value).__name__, **{k: _described(v) for k, v in arguments.items()}}


def _built(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_built, value))
    if not isinstance(value, dict):
        return value
    if value["kind"] == "Sequential":
        return nn.Sequential(*_built(value["steps"]))
    kind = _KINDS.get(value["kind"])
    if kind is None:
        raise UnsupportedError(f"it has a {value['kind']} block, which a later release may know")
    return kind(**{name: _built(value[name]) for name in _ARGUMENTS[kind].split()})
