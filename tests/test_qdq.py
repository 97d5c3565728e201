"""A quantised convolution in ONNX Runtime, against the same arithmetic in integers."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from yolo_edge.backends.onnxruntime import OnnxRuntimeSession
from yolo_edge.graph.editing import serialised
from yolo_edge.graph.qdq import Grid, Quantisation, Weights, with_qdq

CONV = """<ir_version: 8, opset_import: ["": 17]>
one (float[1,6,5,5] x) => (float[1,4,5,5] y) <float[4,6,1,1] w = {%s}> { [conv] y = Conv(x, w) }"""


@pytest.mark.parametrize("fold_weights", [True, False])
@pytest.mark.parametrize("seed", range(16))
def test_values_round_to_their_grid_and_saturate_at_its_ends(seed, fold_weights):
    random, signed = np.random.default_rng(seed), bool(seed % 2)
    grid = Grid(2.0 ** random.integers(-8, 3), 0 if signed else int(random.integers(256)), signed)
    codes = random.integers(-127, 128, (4, 6, 1, 1), np.int8)
    weights = Weights(
        codes, np.float32(random.uniform(1e-3, 1, 4)), np.float32(random.normal(size=4))
    )
    halves = random.integers(-700, 700, (1, 6, 5, 5))  # with ties, and far beyond both ends
    planar = ir.from_proto(onnx.parser.parse_model(CONV % ",".join("0" * 24)))
    quantised = with_qdq(planar, Quantisation({"x": grid}, {"conv": weights}), fold_weights)

    [found] = OnnxRuntimeSession(serialised(quantised)).run([np.float32(halves / 2 * grid.scale)])
    steps = np.rint(halves / 2).clip(*grid.steps).astype(int)
    sums = np.einsum("oi,biyx->boyx", codes[..., 0, 0].astype(int), steps)
    expected = sums * grid.scale * weights.scales[:, None, None] + weights.bias[:, None, None]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
