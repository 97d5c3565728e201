"""Real weights on real engines. Without a timing cache, each build takes minutes."""

from functools import cache

import pytest

from support import assert_reproduces, succeeded, yolo_edge
from yolo_edge import Detector
from yolo_edge.measure.evaluate import evaluate

pytestmark = pytest.mark.gpu


def compiled(bundle, precision):
    succeeded(yolo_edge("compile", bundle, "--backend", "tensorrt", "--precision", precision))
    return Detector(bundle, "tensorrt", precision, imgsz=(640, 640))


@cache
def map_of(bundle, precision, data):
    with compiled(bundle, precision) as detector:
        return evaluate(detector, data / "coco_val").metrics["mAP50-95"]


def test_fp32_reproduces_ultralytics(real_bundle, data):
    with compiled(real_bundle, "fp32") as detector:
        assert_reproduces(detector, data, "yolov8n")
    assert map_of(real_bundle, "fp32", data) == pytest.approx(36.82, abs=0.05)


def test_fp16_is_within_a_tenth_of_a_point(real_bundle, data):
    fp32 = map_of(real_bundle, "fp32", data)
    assert map_of(real_bundle, "fp16", data) == pytest.approx(fp32, abs=0.1)


def test_int8_loses_at_most_four_tenths(real_bundle, data):
    assert map_of(real_bundle, "int8", data) >= map_of(real_bundle, "fp32", data) - 0.4
