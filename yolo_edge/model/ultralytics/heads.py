"""Translators for the heads, by class name."""

import torch
from torch import nn

from yolo_edge.head import Task
from yolo_edge.model.anchor_heads import AnchorHead, Anchors
from yolo_edge.model.blocks import conv_of
from yolo_edge.model.heads import (
    ClassHead,
    DecoupledHead,
    DualHead,
    Prototypes,
    SigmoidAngle,
    keypoint_conv,
)
from yolo_edge.model.ultralytics.part import Part, Translator

_ONE_TO_ONE = "one2one_"
_TASKS: dict[str, Task] = {
    "Detect": "detect",
    "v10Detect": "detect",
    "Segment": "segment",
    "Segment26": "segment",
    "Pose": "pose",
    "Pose26": "pose",
    "OBB": "obb",
    "OBB26": "obb",
}


def finished_extras(
    branches: list[nn.Sequential], task: Task, is_26: bool, keypoint_numbers: int
) -> list[nn.Sequential]:
    """Bring each family's keypoints and angles to `Head`'s form."""
    for branch in branches:
        if task == "pose" and isinstance(last := branch[-1], nn.Conv2d):
            branch[-1] = keypoint_conv(last, keypoint_numbers, from_corner=not is_26)
        if task == "obb" and not is_26:
            branch.append(SigmoidAngle())
    return branches


def _detect(part: Part) -> nn.Module:
    if part.kind == "Detect" and "anchors" in part.unused:
        return _anchored(part)
    _check_expectation(part.child("dfl"))
    heads = [_decoupled(part, own) for own in ("", _ONE_TO_ONE) if f"{own}cv2" in part.unused]
    # The keypoints' uncertainty serves only YOLO26's own loss.
    part.ignore("cv4_sigma", f"{_ONE_TO_ONE}cv4_sigma", "flow_model")
    if not heads:
        raise part.unsupported("has no branches")
    if heads[0].task == "segment":
        heads[0].prototypes = part.module("proto")
    return DualHead(heads[0], heads[1], nms=part.kind != "v10Detect") if heads[1:] else heads[0]


def _decoupled(part: Part, own: str) -> DecoupledHead:
    task, extras = _TASKS[part.kind], []
    if task != "detect":
        extras = [nn.Sequential(*branch.children()) for branch in part.modules(f"{own}cv4")]
    if part.kind == "Pose26":
        for branch, last in zip(extras, part.modules(f"{own}cv4_kpts"), strict=True):
            branch.append(last)
    numbers = part["kpt_shape"][1] if task == "pose" else 0
    return DecoupledHead(
        part.modules(f"{own}cv3"),
        part.modules(f"{own}cv2"),
        finished_extras(extras, task, part.kind.endswith("26"), numbers),
        task=task,
        nms=not own,
    )


def _check_expectation(expectation: Part) -> None:
    """The runtime takes the mean of the bins itself, which is all that this fixed layer does."""
    if expectation.kind != "Identity":
        weights = expectation.child("conv").unused["weight"].flatten().float()
        if not torch.equal(weights, torch.arange(len(weights)).float()):
            raise expectation.unsupported("has trained weights in place of 0, 1, 2, ...")


def _anchored(part: Part) -> nn.Module:
    part.ignore("anchor_grid")  # the same anchors, in pixels
    levels = part.unused.pop("anchors").float().tolist()
    anchors = [Anchors(sizes, reach=2, squared_size=True) for sizes in levels]
    return AnchorHead(part.modules("m"), anchors, part["nc"])


def _prototypes_26(part: Part) -> nn.Module:
    part.ignore("semseg")  # an auxiliary loss's branch
    body = part.chain("feat_fuse", "cv1", "upsample", "cv2", "cv3")
    return Prototypes(body, part.modules("feat_refine"))


def _classify(part: Part) -> nn.Module:
    part.ignore("drop")
    part.child("pool").expect(output_size=1)
    linear = part.child("linear").unused
    return ClassHead(part.module("conv"), conv_of(linear["weight"], linear["bias"]))


HEADS: dict[str, Translator] = {
    **dict.fromkeys(_TASKS, _detect),
    "Proto": lambda part: Prototypes(part.chain("cv1", "upsample", "cv2", "cv3")),
    "Proto26": _prototypes_26,
    "Classify": _classify,
}
