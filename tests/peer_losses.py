"""Run in its own process: Ultralytics' assignment and loss terms for the cases in a file.

peer_losses.py CASES ANSWERS
"""

import sys

import torch
from ultralytics.cfg import get_cfg
from ultralytics.nn import tasks
from ultralytics.utils import loss as losses

MODELS = {
    "detect": (tasks.DetectionModel, "yolov8n.yaml", losses.v8DetectionLoss),
    "segment": (tasks.SegmentationModel, "yolov8n-seg.yaml", losses.v8SegmentationLoss),
    "pose": (tasks.PoseModel, "yolov8n-pose.yaml", losses.v8PoseLoss),
    "obb": (tasks.OBBModel, "yolov8n-obb.yaml", losses.v8OBBLoss),
    "dual": (tasks.DetectionModel, "yolov10n.yaml", losses.E2EDetectLoss),
    "no bins": (tasks.DetectionModel, "yolo26n.yaml", losses.v8DetectionLoss),
}


def answer(kind, predictions, labels, classes, **options):
    if kind == "classify":
        return {"total": losses.v8ClassificationLoss()(predictions, labels)[0]}
    builder, yaml, criterion = MODELS[kind]
    model = builder(yaml, nc=classes, verbose=False, **options)
    model.args = get_cfg()
    criterion, assigned = criterion(model), []
    for single in (criterion.one2many, criterion.one2one) if kind == "dual" else (criterion,):
        single.assigner.register_forward_hook(lambda _, given, result: assigned.append(result))
    total, terms = criterion(predictions, labels)
    # Per assigner: each cell's soft targets, and whether it is a positive.
    return {"total": total, "terms": terms, "assigned": [result[2:4] for result in assigned]}


if __name__ == "__main__":
    cases = torch.load(sys.argv[1])
    torch.save({name: answer(**case) for name, case in cases.items()}, sys.argv[2])
