"""Run in its own process: Ultralytics builds models with seeded weights, saves and answers them.

peer_checkpoints.py FOLDER '{"name": {"yaml": "yolov8n.yaml", ...}}'
"""

import json
import re
import sys
from copy import deepcopy
from pathlib import Path

import cv2
import torch
from ultralytics import YOLO
from ultralytics.nn import tasks

BUILDERS = {
    "-seg": tasks.SegmentationModel,
    "-pose": tasks.PoseModel,
    "-obb": tasks.OBBModel,
    "-cls": tasks.ClassificationModel,
}
TASKS = dict(zip(BUILDERS.values(), ("segment", "pose", "obb", "classify"), strict=True))


def build(folder, name, yaml, nc=5, ch=3, half=False, key="model", fuse=False, onnx=None, **more):
    torch.manual_seed(0)
    builder = next((b for task, b in BUILDERS.items() if task in yaml), tasks.DetectionModel)
    prune, nms_free = more.pop("prune", False), more.pop("nms_free", False)
    model = builder(yaml, ch=ch, nc=nc, verbose=False, **more)
    model.task = TASKS.get(builder, "detect")
    if prune:
        narrow(model.model[4].m[0], 13)
    frames = [torch.from_numpy(cv2.imread(str(path))) for path in sorted(folder.glob("frames/*"))]
    images = torch.stack(frames).flip(3).permute(0, 3, 1, 2)[:, :ch] / 255
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1  # take the statistics of one pass, so that signals keep their size
            module.weight.data.uniform_(0.2, 0.4)
            module.bias.data.normal_(0.6, 0.2)
    for where, module in model.model[-1].named_modules():
        if re.fullmatch(r"(one2one_)?cv3\.\d\.2", where):
            module.weight.data *= 8
            module.weight.data -= module.weight.data.mean(1, keepdim=True)
            module.bias.data.fill_(-3)  # so that a few cells score high
    with torch.no_grad():
        model.train()(images)
        model.eval()
        if nms_free:
            model.end2end = True
        if fuse:
            model.fuse(verbose=False)
        if half:
            model.half()
        torch.save({"model": None, key: deepcopy(model)}, folder / f"{name}.pt")
        answer = model.float()(images[:1])[0]
        torch.save({"images": images[:1], "answer": answer}, folder / f"{name}.out")
    if onnx is not None:
        YOLO(folder / f"{name}.pt").export(format="onnx", imgsz=128, simplify=False, **onnx)


def narrow(bottleneck, width):
    first, norm, second = bottleneck.cv1.conv, bottleneck.cv1.bn, bottleneck.cv2.conv
    for tensor in (first.weight, norm.weight, norm.bias, norm.running_mean, norm.running_var):
        tensor.data = tensor.data[:width]
    second.weight.data = second.weight.data[:, :width]


if __name__ == "__main__":
    for name, options in json.loads(sys.argv[2]).items():
        build(Path(sys.argv[1]), name, **options)
