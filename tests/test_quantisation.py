import struct
from dataclasses import replace
from unittest import mock

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest
import torch

from tiny import IMGSZ, tiny_checkpoint
from yolo_edge.agreement import agreement
from yolo_edge.calibration.placement import plan_for
from yolo_edge.calibration.probe import Probe
from yolo_edge.calibration.quantiser import Quantiser, calibration_cache_text
from yolo_edge.calibration.ranges import METHODS
from yolo_edge.calibration.rounding import round_weights
from yolo_edge.calibration.search import by_sensitivity
from yolo_edge.calibration.statistics import Distribution, Moments, _accumulate
from yolo_edge.exporter.reference import synthetic_frames
from yolo_edge.graph.editing import array_of, serialised
from yolo_edge.graph.qdq import Quantisation, with_qdq
from yolo_edge.graph.trace import trace
from yolo_edge.model.architectures import untrained


@pytest.fixture(scope="module")
def quantiser():
    network = tiny_checkpoint().network
    return Quantiser(trace(network), network.head, IMGSZ, synthetic_frames(12))


def test_the_probe_computes_what_onnx_runtime_does(quantiser):
    seen = quantiser.probe.observe(quantiser.frames[0], ["images"])
    session = onnxruntime.InferenceSession(serialised(quantiser.planar))
    outputs = session.run(None, {"images": seen.values["images"].contiguous().numpy()})
    for output, expected in zip(session.get_outputs(), outputs, strict=True):
        np.testing.assert_allclose(seen.values[output.name], expected, atol=1e-3)


def test_gradients_are_the_same_whether_or_not_the_sigmoids_are_watched(quantiser):
    sigmoids = [n.outputs[0].name for n in quantiser.planar.graph if n.op_type == "Sigmoid"]
    whole, in_parts = (
        Probe(quantiser.planar, tiny_checkpoint().network.head, IMGSZ).observe(
            quantiser.frames[0], ["images", *watched]
        )
        for watched in ([], sigmoids)
    )
    assert in_parts.values.keys() - whole.values.keys() == set(sigmoids) != set()
    expected = in_parts.gradients["images"]
    assert (whole.gradients["images"] - expected).norm() < 1e-3 * expected.norm()


def test_covariances_summed_in_stripes_and_over_frames_are_numpys():
    patches, moments = torch.randn(2, 90, 450) + torch.randn(2, 90, 1) + 3, {}
    for some in patches.split(30, 1):
        _accumulate(moments, "reading", some)
    expected = [np.cov(block.T.numpy(), bias=True) for block in patches]
    np.testing.assert_allclose(moments["reading"].covariance(), expected, atol=1e-4)


def test_tensorrts_placement_rules(quantiser):
    graph = with_qdq(quantiser.planar, quantiser.fit(plan_for(quantiser.planar, "tensorrt"))).graph

    def scale_of(value):
        maker = value.producer()
        return float(array_of(maker.inputs[1])) if maker.op_type == "DequantizeLinear" else None

    kinds = set()
    for node in graph:
        kinds.add(node.op_type)
        readers = [reader for output in node.outputs for reader in output.consumers()]
        if node.op_type == "DequantizeLinear":
            zero_point = array_of(node.inputs[2])
            assert zero_point.dtype == np.int8 and not zero_point.any()
        elif node.op_type in ("Conv", "Sigmoid"):
            assert {reader.op_type for reader in readers} <= {"Sigmoid", "Mul"}
        elif node.op_type == "Add":
            assert scale_of(node.inputs[0]) and scale_of(node.inputs[1]) is None
        elif node.op_type in ("Concat", "Split", "MaxPool", "Resize"):
            before = {scale_of(v) for v in node.inputs if v and not v.is_initializer()}
            assert before == {float(array_of(reader.inputs[1])) for reader in readers}
            assert len(before) == 1
    assert kinds >= {"Add", "Concat", "Split", "MaxPool", "Resize"}


def test_the_host_gets_zero_points(quantiser):
    grids = quantiser.fit(plan_for(quantiser.planar, "host")).grids
    assert grids.pop("images") == (1, 0, False)
    assert all(not grid.signed and grid.zero_point > 0 for grid in grids.values())


@pytest.mark.parametrize(("scale", "kept"), [("n", 6), ("s", 1)])
def test_narrow_first_layers_stay_in_floating_point_on_a_gpu(scale, kept):
    planar = trace(untrained(f"yolov8{scale}", ["a"]))
    convolutions = [node.name for node in planar.graph if node.op_type == "Conv"]
    quantised = {
        name for group in plan_for(planar, "tensorrt").groups for name in group.convolutions
    }
    assert quantised == set(convolutions[kept:])


def test_the_calibration_cache_names_the_graphs_tensors(quantiser):
    fitted = quantiser.fit_implicit(plan_for(quantiser.planar, "dla"))
    header, *lines = calibration_cache_text(fitted).splitlines()
    scales = {
        n: struct.unpack(">f", bytes.fromhex(h))[0] for n, h in (x.split(": ") for x in lines)
    }
    inner = {o.name for node in quantiser.planar.graph for o in node.outputs if o.consumers()}
    assert header.endswith("EntropyCalibration2")
    assert set(scales) == inner | {"images"}
    assert scales["images"] == pytest.approx(255 / 127)


def test_a_ruined_range_ranks_as_the_most_sensitive(quantiser):
    plan = plan_for(quantiser.planar, "tensorrt")
    fitted = quantiser.fit(plan)
    for group in plan.groups[:3]:
        coarse = {name: fitted.grids[name]._replace(scale=5.0) for name in group.sources}
        assert by_sensitivity(quantiser, plan, Quantisation(fitted.grids | coarse))[0] == group


@pytest.mark.parametrize("signed", [False, True])
def test_each_method_treats_an_outlier_as_it_should(signed):
    values = np.append(np.linspace(-4, 4, 4001), 50)
    counts = np.append(np.exp(-(values[:-1] ** 2) / 2) * 1e5, 1)
    seen = Distribution(values, counts, importance=np.append(counts[:-1], 1e9))
    tops = {
        name: (g := method(seen, signed)).scale * g.steps[1] for name, method in METHODS.items()
    }
    assert tops["min-max"] == pytest.approx(50, rel=0.01) == tops["weighted-mse"]
    assert tops["percentile"] == pytest.approx(3.65, abs=0.1)
    assert 3 < tops["mse"] < 8 and 3 < tops["entropy"] < 8


@pytest.mark.parametrize(("groups", "blocks"), [(1, 1), (1, 2), (2, 4), (8, 8)])
def test_adaptive_rounding_beats_nearest_and_neither_shifts_the_mean(groups, blocks):
    torch.manual_seed(0)
    weights = torch.randn(16, 8 // groups, 3, 3)
    inputs = (torch.randn(4000, 3) @ torch.randn(3, 72) + torch.randn(4000, 72) / 5 + 2).double()
    blocked = inputs.reshape(4000, blocks, -1).transpose(0, 1)
    moments = Moments(4000, blocked.sum(1), blocked.mT @ blocked)
    given = [ir.val("x"), ir.val("w", const_value=ir.tensor(weights.numpy()))]
    node = ir.node("Conv", given, {"group": groups})

    def error(adaptive):
        codes, scales, bias = round_weights(node, moments, adaptive)
        change = torch.from_numpy(codes * scales[:, None, None, None]) - weights
        patches = inputs.reshape(-1, 8, 3, 3).float()
        return torch.conv2d(patches, change, torch.from_numpy(bias), groups=groups)

    assert error(True).std() < 0.8 * error(False).std()
    assert max(error(adaptive).mean(0).abs().max() for adaptive in (True, False)) < 1e-4


def detections(*rows):
    return np.float32(rows).reshape(-1, 6)


BOX = (0, 0, 99, 99)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([(*BOX, 0.8, 0)], 1),
        ([], 0),
        ([(*BOX, 0.8, 1)], 0),
        ([(*BOX, 0.4, 0)], 0.5),
        ([(0, 0, 99, 74, 0.8, 0)], 0.75),
        ([(*BOX, 0.8, 0), (*BOX, 0.2, 0)], 0.8),
        ([(*BOX, 0.8, 0), (*BOX, 0.05, 1)], 1),
    ],
)
def test_agreement_worked_by_hand(found, expected):
    pair = detections((*BOX, 0.8, 0)), detections(*found)
    assert agreement([pair]) == pytest.approx(expected) == agreement([pair[::-1]])


@pytest.mark.parametrize(
    ("task", "details", "same", "different"),
    [
        ("segment", [1] * 32 + [0] * 32, [1] * 32 + [0] * 32, [0] * 32 + [1] * 32),
        ("pose", [10, 10, 1, 50, 50, 0], [10, 10, 1, 90, 90, 0], [60, 60, 1, 50, 50, 0]),
        ("obb", [80, 8, 0.3], [8, 80, 0.3 + np.pi / 2], [80, 8, 0.3 + np.pi / 2]),
    ],
)
def test_agreement_sees_each_tasks_own_output(task, details, same, different):
    reference, alike, unlike = (
        np.float32([[*BOX, 0.8, 0, *d]]) for d in (details, same, different)
    )
    assert agreement([(reference, alike)], task) == pytest.approx(1, abs=1e-3)
    assert agreement([(reference, unlike)], task) < 0.52


def test_no_pair_of_host_weights_can_overflow_16_bits(quantiser):
    for weights in quantiser.fit(
        plan_for(quantiser.planar, "host"), adaptive=False
    ).weights.values():
        codes = weights.codes.astype(int)
        assert np.abs(codes[:, :-1:2] + codes[:, 1::2]).max() * 255 < 1 << 15


def test_an_nms_free_head_keeps_large_values_that_no_gradient_points_to(quantiser):
    values = np.linspace(0, 200, 2001)
    seen = Distribution(values, np.ones(2001), importance=(values < 10).astype(float))

    def top(nms):
        head = replace(tiny_checkpoint().network.head, nms=nms)
        fresh = Quantiser(quantiser.planar, head, IMGSZ, quantiser.frames[:1])
        plan = plan_for(fresh.planar, "host")
        with mock.patch.object(fresh.statistics, "distribution", return_value=seen):
            return fresh.fit(plan).grids[plan.groups[-1].sources[0]].scale * 255

    assert top(nms=True) < 20 and top(nms=False) > 180
