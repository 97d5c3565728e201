"""A detector of a few layers with seeded weights, small enough for TensorRT to build quickly."""

import torch
from torch import nn

from yolo_edge.bundle import Source
from yolo_edge.exporter.reference import synthetic_frames
from yolo_edge.model.blocks import C2f, Concat, Conv, conv_of
from yolo_edge.model.checkpoint import Checkpoint
from yolo_edge.model.heads import ClassHead, DecoupledHead, Prototypes
from yolo_edge.model.network import Layer, Network

NAMES = ("cone", "sign", "[b]ünï</b>")
IMGSZ = 128


def tiny_checkpoint(one_level=False, task="detect", score_depth=0):
    """Every kind of block or, for the fewest layer shapes, only a stem and a head."""
    torch.manual_seed(0)

    def branches(outputs, depth):
        return [
            nn.Sequential(*(Conv.new(32, 32, 3) for _ in range(depth)), nn.Conv2d(32, outputs, 1))
            for _ in range(1 if one_level else 2)
        ]

    stem, head = (
        Conv.new(3, 32, 3, stride=8),
        DecoupledHead(branches(3, score_depth), branches(64, 2)),
    )
    if task == "classify":
        head = ClassHead(nn.Identity(), conv_of(torch.randn(3, 32), torch.zeros(3)))
    elif task != "detect":
        extras = branches({"segment": 8, "pose": 9, "obb": 1}[task], 2)
        prototypes = Prototypes(nn.Conv2d(32, 8, 1)) if task == "segment" else None
        head = DecoupledHead(head.scores, head.boxes, extras, prototypes, task=task)
    layers = [
        Layer(stem),
        Layer(C2f.new(32, 32, 1, shortcut=True)),
        Layer(nn.MaxPool2d(3, 2, 1)),
        Layer(nn.Upsample(scale_factor=2)),
        Layer(Concat(), (-1, 1)),
        Layer(Conv.new(64, 32)),
        Layer(head, (5, 2)),
    ]
    if one_level:
        layers = [Layer(stem), Layer(head)]
    network = Network(layers, NAMES)
    _settle(network)
    return Checkpoint(network, Source("tiny", "0" * 64, "Apache-2.0"), IMGSZ)


@torch.no_grad()
def _settle(network):
    """Scale the random weights so that a few cells per frame score high, with small boxes."""
    frames = torch.stack([torch.from_numpy(frame) for frame in synthetic_frames(8)])
    images = nn.functional.interpolate(frames.flip(3).permute(0, 3, 1, 2) / 255, (96, IMGSZ))
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
            module.bias.normal_(0.5, 0.2)
    network.train()(images)
    head, outputs = network.layers[-1], network.eval()(images)
    if network.head.task == "classify":
        return
    for branch, logits in zip(head.scores, outputs[::2], strict=False):
        gain = 1.5 / logits.std((0, 2, 3))
        branch[-1].weight *= gain[:, None, None, None]
        branch[-1].bias.copy_((branch[-1].bias - logits.mean((0, 2, 3))) * gain - 5)
    for branch in head.boxes:
        branch[-1].bias -= torch.arange(16.0).repeat(4) * 0.7


def export_tiny(output, one_level=False, task="detect", score_depth=0, **options):
    from unittest import mock

    from yolo_edge import exporter

    with mock.patch.object(
        exporter, "load_checkpoint", return_value=tiny_checkpoint(one_level, task, score_depth)
    ):
        return exporter.export("tiny", output, **options)
