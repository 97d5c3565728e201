"""Helpers that need neither torch nor onnx."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from yolo_edge.frames import read_image

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"


def python(*arguments, env=None, **options):
    command = [sys.executable, *map(str, arguments)]
    environment = {**os.environ, "COLUMNS": "200", **(env or {})}
    return subprocess.run(command, capture_output=True, text=True, env=environment, **options)


def succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def yolo_edge(*arguments, **options):
    return python("-m", "yolo_edge", *arguments, **options)


def frames_of(bundle):
    return [read_image(path) for path in sorted(Path(bundle).glob("self_test/*.jpg"))]


def assert_same(these, those):
    for this, that in zip(these, those, strict=True):
        np.testing.assert_array_equal(this.to_rows(), that.to_rows())


def assert_reproduces_ultralytics(detector, data):
    expected = json.loads((data / "expected" / "yolov8n.json").read_text())
    assert len(expected) == 16
    for name, objects in expected.items():
        found = detector(data / "coco_val" / "images" / name)
        assert found.class_ids.tolist() == [entry["class_id"] for entry in objects], name
        boxes = np.reshape([entry["xyxy"] for entry in objects], (-1, 4))
        np.testing.assert_allclose(found.boxes, boxes, rtol=0, atol=0.5)
        np.testing.assert_allclose(found.scores, [e["score"] for e in objects], rtol=0, atol=0.005)
