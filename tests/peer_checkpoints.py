"""Run in its own process: Ultralytics builds models with seeded weights, saves and answers them.

peer_checkpoints.py FOLDER '{"name": {"yaml": "yolov8n.yaml", ...}}'
"""

import json
import sys
from copy import deepcopy
from pathlib import Path

import torch
from ultralytics import YOLO


def build(folder, name, yaml, classes=80, half=False, key="model", fuse=False):
    torch.manual_seed(0)
    model = type(YOLO(yaml).model)(yaml, nc=classes, verbose=False)
    images = torch.rand(2, 3, 128, 192)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1  # take the statistics of one pass, so that signals keep their size
            module.weight.data.uniform_(0.3, 0.6)
            module.bias.data.normal_(0.5, 0.3)
    with torch.no_grad():
        model.train()(images)
        model.eval()
        if fuse:
            model.fuse(verbose=False)
        if half:
            model.half()
        torch.save({"model": None, key: deepcopy(model)}, folder / f"{name}.pt")
        torch.save({"images": images, "decoded": model.float()(images)[0]}, folder / f"{name}.out")


if __name__ == "__main__":
    for name, options in json.loads(sys.argv[2]).items():
        build(Path(sys.argv[1]), name, **options)
