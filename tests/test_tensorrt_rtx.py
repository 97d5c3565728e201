"""TensorRT-RTX builds with no GPU. Like TensorRT 11, it is strongly typed; it takes no plugins."""

import json
from importlib.util import find_spec

import pytest

from support import RTX_BUILD, python, succeeded

pytestmark = pytest.mark.skipif(not find_spec("tensorrt_rtx"), reason="tensorrt-rtx is x86 only")


@pytest.mark.parametrize(
    ("precision", "graph", "least_bytes"),
    [
        ("fp32", "tensorrt-fp32.onnx", 12e6),
        ("fp16", "tensorrt-fp16.onnx", 6e6),
        ("int8", "tensorrt-int8-fp16.onnx", 3e6),
    ],
)
def test_our_builder_builds_yolov8n(real_bundle, tmp_path, precision, graph, least_bytes):
    timings = tmp_path / "timings"
    built = json.loads(succeeded(python(RTX_BUILD, real_bundle, timings, precision)))
    assert built["graph"] == graph
    assert built["bytes"] > least_bytes
    assert any(total for _, _, total in built["steps"])
    assert timings.stat().st_size > 0


def test_a_damaged_timing_cache_is_replaced(tiny_bundle, tmp_path):
    timings = tmp_path / "timings"
    timings.write_bytes(b"rubbish" * 100)
    succeeded(python(RTX_BUILD, tiny_bundle, timings, "fp16"))
    assert b"rubbish" not in timings.read_bytes()


def test_a_graph_that_does_not_parse_is_named(tiny_bundle, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(b"rubbish")
    result = python(RTX_BUILD, tiny_bundle, tmp_path / "t", "fp16", tmp_path / "bad.onnx")
    assert "could not parse" in result.stderr
    assert "bad.onnx" in result.stderr
