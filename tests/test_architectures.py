"""Our models against the published sizes, and our readings against Ultralytics' own outputs."""

import json

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from support import ROOT, python, succeeded
from yolo_edge.model.checkpoint import load_checkpoint
from yolo_edge.model.yolov8 import yolov8

COCO = [str(index) for index in range(80)]
CHECKPOINTS = {
    "n": {"yaml": "yolov8n.yaml"},
    "s": {"yaml": "yolov8s.yaml", "half": True},
    "m": {"yaml": "yolov8m.yaml", "key": "ema"},
    "l": {"yaml": "yolov8l.yaml", "half": True},
    "x": {"yaml": "yolov8x.yaml", "half": True},
    "fused": {"yaml": "yolov8n.yaml", "fuse": True},
    "p2": {"yaml": "yolov8n-p2.yaml", "classes": 1},
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    succeeded(python(ROOT / "tests" / "peer_checkpoints.py", folder, json.dumps(CHECKPOINTS)))
    return folder


@pytest.mark.parametrize(
    ("scale", "millions", "gflops"),
    [("n", 3.2, 8.7), ("s", 11.2, 28.6), ("m", 25.9, 78.9), ("l", 43.7, 165.2), ("x", 68.2, 257.8)],
)
def test_published_sizes(scale, millions, gflops):
    network = yolov8(scale, COCO).to("meta")
    assert round(sum(weights.numel() for weights in network.parameters()) / 1e6, 1) == millions
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, 640, 640, device="meta"))
    assert counter.get_total_flops() / 1e9 == pytest.approx(gflops, abs=0.06)


def decoded(network, images):
    """Ultralytics' layout: (batch, centre x, centre y, width, height and scores, cells)."""
    outputs, levels = network(images), []
    for scores, boxes, stride in zip(
        outputs[::2], outputs[1::2], network.head.strides, strict=True
    ):
        bins = torch.arange(network.head.bins)[:, None, None]
        sides = (boxes.unflatten(1, (4, -1)).softmax(2) * bins).sum(2)
        centres = torch.from_numpy(np.indices(scores.shape[2:])[::-1] + 0.5).float()
        low, high = (centres - sides[:, :2]) * stride, (centres + sides[:, 2:]) * stride
        levels.append(torch.cat([(low + high) / 2, high - low, scores.sigmoid()], 1).flatten(2))
    return torch.cat(levels, 2)


@pytest.mark.parametrize("name", CHECKPOINTS)
@torch.no_grad()
def test_a_checkpoint_computes_what_ultralytics_does(saved, name):
    network = load_checkpoint(saved / f"{name}.pt").network
    peer = torch.load(saved / f"{name}.out")
    torch.testing.assert_close(
        decoded(network, peer["images"]), peer["decoded"], rtol=1e-3, atol=1e-5
    )


@pytest.mark.parametrize("scale", "nsmlx")
@torch.no_grad()
def test_our_architecture_is_wired_like_the_checkpoints(saved, scale):
    ours, read = yolov8(scale, COCO), load_checkpoint(saved / f"{scale}.pt").network
    ours.load_state_dict(read.state_dict())
    images = torch.rand(1, 3, 64, 96)
    torch.testing.assert_close(ours(images), read(images))
