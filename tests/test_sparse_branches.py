"""INT8 branches at chosen cells, against the same quantised graph run whole."""

from functools import cache, partial
from itertools import cycle
from unittest import mock

import numpy as np
import pytest

from support import frames_of
from tiny import IMGSZ, NAMES, tiny_checkpoint
from yolo_edge import Detector
from yolo_edge.backends import openvino
from yolo_edge.backends.onnxruntime import OnnxRuntimeSession
from yolo_edge.backends.openvino import compiling
from yolo_edge.backends.openvino.branches import AnyCells, FewCells
from yolo_edge.backends.openvino.rewrites.float_weights import use_float_weights
from yolo_edge.backends.openvino.rewrites.one_level import one_level
from yolo_edge.backends.openvino.runtime import core, is_x86, takes_free_shapes
from yolo_edge.calibration.placement import plan_for
from yolo_edge.calibration.quantiser import Quantiser
from yolo_edge.exporter.finished import for_host
from yolo_edge.exporter.reference import synthetic_frames
from yolo_edge.graph.qdq import with_qdq
from yolo_edge.graph.trace import trace
from yolo_edge.host.sparse import sparse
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


def on_openvino(graph, part=None, in_floats=False):
    model = core().read_model(graph)
    if in_floats:
        use_float_weights(model)
    if part:
        model = one_level(model, part)
    return core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


SESSIONS = {
    "onnxruntime": lambda graph: OnnxRuntimeSession(graph).run,
    "int8": lambda graph: AnyCells(on_openvino(graph)),
    "few": lambda graph: FewCells(partial(on_openvino, graph), 2, SESSIONS["int8"](graph)),
    "floats": lambda graph: AnyCells(on_openvino(graph, in_floats=True)),
}


@pytest.mark.parametrize("task", ["detect", "pose"])
@pytest.mark.parametrize(
    "session", ["onnxruntime", "floats", *(pytest.param(s, marks=in_int8) for s in ("int8", "few"))]
)
def test_one_session_gives_the_dense_rows_as_shapes_and_counts_change(task, session):
    whole, trunk, branches = quantised(task)
    whole, trunk = OnnxRuntimeSession(whole), OnnxRuntimeSession(trunk)
    read, random = sparse(SESSIONS[session](branches)).read, np.random.default_rng(0)
    steps = [(256, 9), (256, 3), (32, 2), (256, 0), (256, 200), (64, 16), (256, 9), (64, 0, 5)]
    for side, *counts in steps:
        tensor = random.integers(256, size=(1, side, side + 32, 3), dtype=np.uint8)
        dense = [boxes.reshape(-1, boxes.shape[3]) for boxes in whole(tensor)[1::2]]
        levels = zip(dense, cycle(counts))
        cells = [np.sort(random.choice(len(rows), n, replace=False)) for rows, n in levels]
        for rows, chosen, found in zip(dense, cells, read(trunk(tensor), cells), strict=True):
            np.testing.assert_allclose(found, rows[chosen], atol=0.01)


@in_int8
@pytest.mark.parametrize(
    ("first", "second", "fits"),
    [
        (64, 24, True),
        (65, 24, True),
        (64, 25, True),
        (160, 64, True),
        (161, 1, False),
        (9, 65, False),
    ],
)
def test_a_few_cells_get_the_same_rows_without_the_free_model(real_bundle, first, second, fits):
    graph, random = real_bundle / "host-int8-branches.onnx", np.random.default_rng(0)
    free, inputs = mock.Mock(wraps=AnyCells(on_openvino(graph))), []
    for width, counts in [(64, (0, 0)), (128, (first, second)), (256, (9, 1))]:
        inputs += [
            random.integers(40, size=(500, width), dtype=np.uint8),
            random.integers(500, size=(counts[0], 9), dtype=np.int32),
            random.integers(-1, counts[0], size=(counts[1], 9), dtype=np.int32),
        ]
    found = [rows.copy() for rows in FewCells(partial(on_openvino, graph), 3, free)(inputs)]
    assert free.called != fits
    for rows, expected in zip(found, free(inputs), strict=True):
        np.testing.assert_allclose(rows, expected, atol=1e-4)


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
