"""Translators for the backbone and neck, by class name."""

from torch import nn

from yolo_edge.model.attention import Attention
from yolo_edge.model.blocks import (
    C3,
    SPPF,
    Bottleneck,
    C2f,
    Concat,
    Conv,
    HalfBypass,
    Residual,
    TwoKernels,
    conv_of,
)
from yolo_edge.model.ultralytics.part import Part, Translator


def _conv2d(part: Part) -> nn.Module:
    part.expect(padding_mode="zeros")
    settings = {name: part[name] for name in ("stride", "padding", "dilation", "groups")}
    return part.fill(conv_of(part.unused["weight"], part.unused.get("bias"), **settings))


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
    return C2f(expand, _halves(expand, units[0]), units, part.module("cv2"))


def _sppf(part: Part) -> nn.Module:
    part.expect(n=3)
    pooled = SPPF(part.module("cv1"), part.module("m"), part.module("cv2"))
    return Residual(pooled) if part.attributes.get("add") else pooled  # as in YOLO26


def _max_pool(part: Part) -> nn.Module:
    settings = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
    return nn.MaxPool2d(**{name: part[name] for name in settings})


def _upsample(part: Part) -> nn.Module:
    part.expect(mode="nearest", size=None)
    return nn.Upsample(scale_factor=part["scale_factor"])


def _concat(part: Part) -> nn.Module:
    part.expect(d=1)
    return Concat()


def _conv_transpose(part: Part) -> nn.Module:
    part.expect(padding=(0, 0), output_padding=(0, 0), dilation=(1, 1), groups=1)
    inputs, outputs, rows, columns = part.unused["weight"].shape
    return part.fill(nn.ConvTranspose2d(inputs, outputs, (rows, columns), part["stride"]))


def _c2(part: Part) -> nn.Module:
    expand, units = part.module("cv1"), part.module("m")
    return HalfBypass(expand, _halves(expand, units)[::-1], 0, units, part.module("cv2"))


def _partial_attention(part: Part) -> nn.Module:
    expand = part.module("cv1")
    units = part.module("m") if "m" in part.unused else _attention_unit(part)
    return HalfBypass(expand, _halves(expand, units), 1, units, part.module("cv2"))


def _attention_unit(part: Part) -> nn.Module:
    steps = [part.module("attn"), part.module("ffn")]
    return nn.Sequential(*map(Residual, steps) if part.attributes.get("add", True) else steps)


def _attention(part: Part) -> nn.Module:
    qkv, position, project = map(part.module, ("qkv", "pe", "proj"))
    widths = (part["key_dim"], part["head_dim"])
    return Attention(qkv, position, project, part["num_heads"], widths, part["scale"])


def _compact_inverted(part: Part) -> nn.Module:
    return Residual(part.module("cv1")) if part["add"] else part.module("cv1")


def _large_kernel(part: Part) -> nn.Module:
    if "conv1" not in part.unused:  # already folded
        return part.chain("conv", "act")
    large, small = part.module("conv"), part.module("conv1")
    assert isinstance(large, Conv) and isinstance(small, Conv)
    return TwoKernels(large, small, part.module("act"))


def _halves(expand: nn.Module, units: nn.Module) -> tuple[int, int]:
    """The widths of the part that bypasses the units and of the part that they take."""
    source, first = (
        next(inner for inner in module.modules() if isinstance(inner, nn.Conv2d))
        for module in (expand, units)
    )
    return source.out_channels - first.in_channels, first.in_channels


BLOCKS: dict[str, Translator] = {
    "Conv2d": _conv2d,
    "ConvTranspose2d": _conv_transpose,
    "BatchNorm2d": _batch_norm,
    "SiLU": lambda part: nn.SiLU(),
    "ReLU": lambda part: nn.ReLU(),
    "LeakyReLU": lambda part: nn.LeakyReLU(part["negative_slope"]),
    "Identity": lambda part: nn.Identity(),
    "MaxPool2d": _max_pool,
    "Upsample": _upsample,
    "Sequential": lambda part: part.chain(*part.unused),
    "Conv": _conv,
    "DWConv": _conv,
    "Concat": _concat,
    "Bottleneck": lambda part: Bottleneck(part.module("cv1"), part.module("cv2"), part["add"]),
    "C2": _c2,
    **dict.fromkeys(("C2f", "C3k2", "C2fCIB"), _c2f),
    **dict.fromkeys(
        ("C3", "C3k"),
        lambda part: C3(part.chain("cv1", "m"), part.module("cv2"), part.module("cv3")),
    ),
    "SPPF": _sppf,
    "SCDown": lambda part: part.chain("cv1", "cv2"),
    "CIB": _compact_inverted,
    "RepVGGDW": _large_kernel,
    "Attention": _attention,
    "PSABlock": _attention_unit,
    "PSA": _partial_attention,
    "C2PSA": _partial_attention,
}
