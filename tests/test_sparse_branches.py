"""INT8 branches at chosen cells, against the same quantised graph run whole."""

from functools import cache
from unittest import mock

import numpy as np
import pytest

from support import frames_of
from tiny import IMGSZ, NAMES, tiny_checkpoint
from yolo_edge import Detector
from yolo_edge.backends import openvino
from yolo_edge.backends.onnxruntime import OnnxRuntimeSession
from yolo_edge.backends.openvino import compiling
from yolo_edge.backends.openvino.rewrites.float_weights import use_float_weights
from yolo_edge.backends.openvino.runtime import core, is_x86, takes_free_shapes
from yolo_edge.backends.openvino.sessions import OpenVinoBranches
from yolo_edge.calibration.placement import plan_for
from yolo_edge.calibration.quantiser import Quantiser
from yolo_edge.exporter.finished import for_host
from yolo_edge.exporter.reference import synthetic_frames
from yolo_edge.graph.qdq import with_qdq
from yolo_edge.graph.trace import trace
from yolo_edge.host.sparse import SparseReader
from yolo_edge.model.blocks import Conv
from yolo_edge.model.network import Layer, Network

in_int8 = pytest.mark.skipif(
    not (is_x86() and takes_free_shapes("int8", "CPU")), reason="this CPU runs them in floats"
)


@cache
def quantised(task):
    """Its first level reads codes. Its second reads a pooled copy of some, and so floats."""
    network = tiny_checkpoint(task=task).network
    planar = trace(network)
    quantiser = Quantiser(planar, network.head, IMGSZ, synthetic_frames(4))
    planar = with_qdq(planar, quantiser.fit(plan_for(planar, "host")))
    return for_host(planar, dense=True).runnable + for_host(planar, dense=False).runnable


def on_openvino(graph, *rewrites):
    model = core().read_model(graph)
    for rewrite in rewrites:
        rewrite(model)
    return core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


SESSIONS = {
    "onnxruntime": lambda graph: OnnxRuntimeSession(graph).run,
    "int8": lambda graph: OpenVinoBranches(on_openvino(graph)),
    "floats": lambda graph: OpenVinoBranches(on_openvino(graph, use_float_weights)),
}


@pytest.mark.parametrize("task", ["detect", "pose"])
@pytest.mark.parametrize("session", ["onnxruntime", pytest.param("int8", marks=in_int8), "floats"])
def test_one_reader_gives_the_dense_rows_as_shapes_and_counts_change(task, session):
    whole, trunk, branches = quantised(task)
    whole, trunk = OnnxRuntimeSession(whole), OnnxRuntimeSession(trunk)
    reader, random = SparseReader(SESSIONS[session](branches)), np.random.default_rng(0)
    for side, count in [(256, 9), (256, 3), (32, 2), (256, 0), (256, 200), (64, 16), (256, 9)]:
        tensor = random.integers(256, size=(1, side, side + 32, 3), dtype=np.uint8)
        dense = [boxes.reshape(-1, boxes.shape[3]) for boxes in whole(tensor)[1::2]]
        cells = [np.sort(random.choice(len(rows), count, replace=False)) for rows in dense]
        found = reader.read(trunk(tensor), cells)
        for rows, chosen, sparse in zip(dense, cells, found, strict=True):
            np.testing.assert_allclose(sparse, rows[chosen], atol=0.01)


def int8_products(compiled):
    steps = compiled.get_runtime_model().get_ops()
    products = [step for step in steps if step.get_rt_info()["layerType"] == "FullyConnected"]
    assert products
    return sum(step.get_input_element_type(1).is_integral() for step in products)


@pytest.mark.parametrize(
    ("has_amx", "products"), [pytest.param(False, 3, marks=in_int8), (True, 0)]
)
def test_the_first_products_run_in_int8_except_on_amx(real_bundle, empty_cache, has_amx, products):
    with mock.patch.object(openvino, "takes_free_shapes", return_value=not has_amx):
        assert len(Detector(real_bundle, "openvino", "int8")(frames_of(real_bundle)[0]))
    [ir] = empty_cache.glob("openvino/*/branches.xml")
    source = compiling.Source(ir, "CPU", "fp32", {"INFERENCE_PRECISION_HINT": "f32"})
    assert int8_products(compiling.compiled_model(source)) == products


@pytest.mark.parametrize(("width", "convolutions"), [(32, 2), (31, 1)])
def test_a_branch_of_odd_width_stays_in_floats(width, convolutions):
    head = tiny_checkpoint(one_level=True).network.layers[-1]
    head.scores[0].insert(0, Conv.new(width, 32))
    head.boxes[0][0] = Conv.new(width, 32, 3)
    planar = trace(Network([Layer(Conv.new(3, width, 3, stride=8)), Layer(head)], NAMES).eval())
    assert len(plan_for(planar, "host").groups[1].convolutions) == convolutions
