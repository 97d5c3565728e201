"""The whole flow on the built-in sample, which needs no other weights or images."""

import re

import cv2
import numpy as np
import pytest

from support import assert_tensorrt_builds
from yolo_edge import Detector, sample
from yolo_edge.exporter import export
from yolo_edge.files import hashes_below
from yolo_edge.measure.evaluate import evaluate
from yolo_edge.sample.dataset import write_dataset
from yolo_edge.sample.props import NAMES
from yolo_edge.sample.scenes import scene


def test_the_demo_measures_each_back_end_and_draws(demo):
    folder, output = demo
    rows = re.findall(r"(\w+ \w+) +([\d.]+) +([\d.]+) +([\d.]+) +([\d.]+)", output)
    assert {"openvino int8", "openvino fp32", "onnxruntime fp32"} <= {row[0] for row in rows}
    for _, p50, p99, _, at_half in rows:
        assert 0 < float(p50) <= float(p99) and float(at_half) > 90
    assert cv2.imread(str(folder / "demo.jpg")).shape == (720, 960, 3)


def test_the_demo_takes_a_users_model_only_with_images(cli):
    assert "go together" in cli("demo", "--model", sample.MODEL, status=1)


def test_the_sample_is_small_and_scores_on_unseen_scenes_of_another_size(sample_bundle, tmp_path):
    assert sample.MODEL.stat().st_size < 2_000_000
    write_dataset(tmp_path / "new", counts=(0, 40, 0), shape=(360, 640), seed=11)
    with Detector(sample_bundle) as detector:
        assert detector.names == NAMES
        assert evaluate(detector, tmp_path / "new" / "data.yaml").metrics["mAP50"] > 90


def test_its_int8_graph_builds_in_tensorrt(sample_bundle, tmp_path):
    assert_tensorrt_builds(sample_bundle, tmp_path)


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb", "classify"])
def test_a_seed_fixes_the_dataset(tmp_path, task):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        write_dataset(tmp_path / name, task, (3, 3, 0), seed=seed)
    first, again, other = (hashes_below(tmp_path / name) for name in "abc")
    assert first == again != other
    assert len(set(first.values())) == len(first)


def test_scenes_hold_every_class_at_many_sizes_and_partly_hidden():
    placed = [item for seed in range(40) for item in scene((seed,), (192, 256))[1]]
    assert {item.class_id for item in placed} == set(range(len(NAMES)))
    areas = np.array([item.area for item in placed])
    shown = np.array([item.visible.sum() for item in placed]) / areas
    assert areas.max() > 8 * areas.min() and 0.6 < shown.min() < 0.75


def test_a_pinned_oblong_input_is_calibrated_and_scored_at_its_own_shape(tmp_path):
    data = write_dataset(tmp_path / "new", counts=(16, 20, 0), seed=12)
    export(sample.MODEL, tmp_path / "bundle", calib=data, imgsz=(160, 288), targets=["host"])
    with Detector(tmp_path / "bundle") as detector:
        assert (detector.imgsz, detector.precision) == ((160, 288), "int8")
        assert evaluate(detector, data).metrics["mAP50"] > 90
