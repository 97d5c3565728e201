"""The rewrites that save work must change no value."""

from collections import Counter

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from tiny import IMGSZ, tiny_checkpoint
from yolo_edge.calibration.placement import plan_for
from yolo_edge.calibration.quantiser import Quantiser
from yolo_edge.exporter.finished import for_host, for_tensorrt
from yolo_edge.exporter.reference import synthetic_frames
from yolo_edge.graph.early_split import split_early
from yolo_edge.graph.editing import serialised, tidy
from yolo_edge.graph.fused_prototypes import fuse_prototypes
from yolo_edge.graph.late_upsampling import upsample_late
from yolo_edge.graph.qdq import with_qdq
from yolo_edge.graph.trace import trace
from yolo_edge.model.blocks import Conv
from yolo_edge.model.heads import Prototypes


def rewritten(planar):
    model = planar.clone()
    split_early(model.graph)
    upsample_late(model.graph)
    return tidy(model)


def kinds(model):
    return Counter(node.op_type for node in model.graph)


def assert_same_outputs(first, second, images, **tolerance):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    these, those = (
        onnxruntime.InferenceSession(graph, settings).run(None, {"images": images})
        for graph in (first, second)
    )
    for this, that in zip(these, those, strict=True):
        # A sum in another order can tip an INT8 value over to the next step.
        assert np.isclose(this, that, **tolerance).mean() > 0.99


@pytest.mark.parametrize("int8", [False, True])
def test_the_host_graph_loses_its_copies_and_keeps_its_values(int8):
    network = tiny_checkpoint().network
    planar = trace(network)
    if int8:
        quantiser = Quantiser(planar, network.head, IMGSZ, synthetic_frames(4))
        planar = with_qdq(planar, quantiser.fit(plan_for(planar, "host", sparse=False)))
    before, after = kinds(planar), kinds(rewritten(planar))
    assert (before["Split"], before["Concat"], after["Split"], after["Concat"]) == (1, 2, 0, 1)
    graphs = for_host(planar, dense=True).runnable[0], for_tensorrt(planar).runnable[0]
    assert_same_outputs(*graphs, synthetic_frames(1)[0][None, :96, :160], atol=1e-4)


def test_what_a_rewrite_would_change_is_left_alone():
    network = tiny_checkpoint().network
    network.layers[1].expand = Conv.new(32, 32, groups=2)
    network.layers[5] = Conv.new(64, 32, 3)
    planar = trace(network.eval())
    assert kinds(rewritten(planar)) == kinds(planar)


@torch.no_grad()
@pytest.mark.parametrize("size", [(1, 1), (5, 8)])
@pytest.mark.parametrize("activation", [nn.SiLU, nn.ReLU])
def test_fused_prototypes_are_the_same_up_to_the_border(size, activation):
    torch.manual_seed(0)
    prototypes, features = Prototypes.new(6).eval(), torch.randn(2, 6, *size)
    prototypes.body[0].activation = activation()
    prototypes.body[1].bias.normal_(std=3)  # which the padding must not get
    for norm in (block.norm for block in prototypes.body if isinstance(block, Conv)):
        norm.running_mean.normal_()
    expected = prototypes(features)
    fuse_prototypes(prototypes)
    assert not any(isinstance(module, nn.ConvTranspose2d) for module in prototypes.modules())
    torch.testing.assert_close(prototypes(features), expected)


def test_prototypes_with_another_layer_between_are_not_fused():
    prototypes = Prototypes.new(6).eval()
    body = prototypes.body.insert(2, nn.Tanh())
    fuse_prototypes(prototypes)
    assert prototypes.body is body


def test_fused_prototypes_trace_with_free_sizes():
    network = tiny_checkpoint(True, "segment").network
    network.layers[-1].prototypes = Prototypes(
        nn.Sequential(*Prototypes.new(32).body[:3], Conv.new(32, 8))
    )
    planar, bgr = trace(network.eval()), torch.rand(2, 3, 40, 72) * 255
    assert kinds(planar)["DepthToSpace"] == 1 and not kinds(planar)["ConvTranspose"]
    found = onnxruntime.InferenceSession(serialised(planar)).run(None, {"images": bgr.numpy()})
    np.testing.assert_allclose(found[-1], network(bgr.flip(1) / 255)[-1].detach(), atol=1e-4)
