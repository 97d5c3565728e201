"""Translators for the heads, by class name."""

from functools import partial

import torch
from torch import nn

from yolo_edge.head import Task
from yolo_edge.model.anchor_heads import AnchorHead, Anchors
from yolo_edge.model.heads import ClassHead, DecoupledHead, Prototypes, SigmoidAngle, keypoint_conv
from yolo_edge.model.ultralytics.part import Part, Translator

_ONE_TO_ONE = "one2one_"
_BRANCHES = ("cv2", "cv3", "cv4", "cv4_kpts", "cv4_sigma")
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


def head_translators(nms: bool | None) -> dict[str, Translator]:
    """`nms` chooses between the two heads of YOLOv10 and 26; only v10 defaults to NMS-free."""
    return {
        **dict.fromkeys(_TASKS, partial(_decoupled, nms=nms)),
        "Proto": lambda part: Prototypes(part.chain("cv1", "upsample", "cv2", "cv3")),
        "Proto26": _prototypes_26,
        "Classify": _classify,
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


def _decoupled(part: Part, nms: bool | None) -> nn.Module:
    if part.kind == "Detect" and "anchors" in part.unused:
        return _anchored(part)
    has_many, has_one = "cv2" in part.unused, f"{_ONE_TO_ONE}cv2" in part.unused
    if nms is None:
        nms = has_many and part.kind != "v10Detect"
    if not (has_many if nms else has_one):
        raise part.unsupported(f"has no {'one-to-many' if nms else 'NMS-free'} head")
    own, other = ("", _ONE_TO_ONE) if nms else (_ONE_TO_ONE, "")
    # The other head, and the keypoints' uncertainty, serve only training.
    part.ignore(*(other + name for name in _BRANCHES), f"{own}cv4_sigma", "flow_model")
    _check_expectation(part.child("dfl"))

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
        part.module("proto") if task == "segment" else None,
        task=task,
        nms=nms,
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
    return ClassHead(part.module("conv"), linear["weight"], linear["bias"])
