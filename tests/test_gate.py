"""`export --gate`."""

from unittest import mock

import cv2
import numpy as np
import pytest

from support import FIXTURES, assert_same, frames_of, succeeded, yolo_edge
from tiny import export_tiny
from yolo_edge import Detector, YoloEdgeError
from yolo_edge.agreement import agreement, sketch
from yolo_edge.calibration import gate
from yolo_edge.exporter import export, gating
from yolo_edge.exporter.reference import synthetic_frames
from yolo_edge.host import pipeline, sparse
from yolo_edge.images import find_images

STORED = FIXTURES / "format-2-gated"  # never replace it: it must always open


@pytest.fixture
def frames(tmp_path):
    (tmp_path / "frames").mkdir()
    for index, frame in enumerate(synthetic_frames(16)):
        cv2.imwrite(str(tmp_path / "frames" / f"{index}.jpg"), frame)
    return tmp_path / "frames"


@pytest.fixture(scope="module")
def bundle(data, tmp_path_factory):
    model, calib = data / "weights" / "yolov8n.pt", data / "coco128" / "images"
    options = ["--calib", calib, "--imgsz", 256, "--target", "host", "--gate"]
    path = tmp_path_factory.mktemp("gated") / "bundle"
    assert "The gates alone agree" in succeeded(yolo_edge("export", model, "-o", path, *options))
    return path


def test_yolov8n_scores_few_cells_and_keeps_its_objects_on_other_pictures(data, bundle):
    pictures = find_images(data / "coco_val" / "images")[:60]
    gated = Detector(bundle, "openvino", "int8", imgsz=(256, 256))
    with mock.patch.object(sparse, "_taps", wraps=sparse._taps) as taps:
        found = gated.batch(pictures, conf=0.1)
    scored = sum(len(call.args[1]) for call in taps.call_args_list)
    assert 0 < scored < 0.15 * len(pictures) * gated.bundle.head.cell_count((256, 256))
    exact = Detector(bundle, "openvino", "fp32", imgsz=(256, 256)).batch(pictures, conf=0.1)
    assert agreement(zip(map(sketch, exact), map(sketch, found), strict=True), conf=0.25) > 0.9


def score_channels(run):
    """Of the maps that the trunk gave: 1 from a gate."""
    with mock.patch.object(pipeline, "decode", wraps=pipeline.decode) as decode:
        run()
    return {call.args[0][0].shape[3] for call in decode.call_args_list}


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_a_very_low_conf_runs_without_the_gates(bundle, backend):
    frame, folder = frames_of(bundle)[0], bundle / "self_test"
    with Detector(bundle, backend, "int8") as detector:
        before = detector(frame)
        assert len(detector(frame, conf=0.001)) > len(before) > 0
        assert score_channels(lambda: detector.batch([frame] * 8, conf=0.001)) == {80}
        assert score_channels(lambda: list(detector.stream(folder, conf=0.001))) == {80}
        assert score_channels(lambda: detector(frame, conf=0.02)) == {1}
        assert_same([detector(frame)], [before])
    with pytest.raises(YoloEdgeError, match="closed"):
        detector(frame, conf=0.001)


def test_eval_scores_the_gates(bundle, data, cli):
    assert score_channels(lambda: cli("eval", bundle, data / "coco128")) == {1}


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_a_stored_gated_bundle_opens_and_a_higher_conf_only_filters(backend):
    detector = Detector(STORED, backend, "int8")
    assert detector.bundle.graph("host", "int8").gated
    low, high = (detector.batch(frames_of(STORED), conf) for conf in (0.25, 0.4))
    assert sum(map(len, low)) > sum(map(len, high)) > 0
    for many, few in zip(low, high, strict=True):
        np.testing.assert_array_equal(many[many.scores > 0.4].to_rows(), few.to_rows())
    assert len(detector(frames_of(STORED)[0], conf=1)) == 0
    assert len(detector(frames_of(STORED)[0], conf=0.001)) > len(low[0])  # it has no ungated twin


def test_gates_that_lose_objects_fail_the_export(frames, tmp_path):
    def shut(*arguments):
        return [g._replace(second_bias=g.second_bias - 20) for g in gate.fit_gates(*arguments)]

    with (
        mock.patch.object(gate, "_STEPS", 100),
        mock.patch.object(gating, "fit_gates", shut),
        pytest.raises(YoloEdgeError, match=r"gates lose objects.* agree 0\.000"),
    ):
        export_tiny(tmp_path / "b", True, "detect", 2, calib=frames, gate=True)
    assert not (tmp_path / "b").exists()


def test_a_level_that_never_fires_is_not_guessed_at(frames, tmp_path):
    with mock.patch.object(gate, "_FAINT", 50), pytest.raises(YoloEdgeError, match="stride 8"):
        export_tiny(tmp_path / "b", True, "detect", 2, calib=frames, gate=True)


@pytest.mark.parametrize("options", [{"calib": None}, {"dense": True}, {"targets": ["tensorrt"]}])
def test_options_that_leave_nothing_to_gate(frames, tmp_path, options):
    with pytest.raises(YoloEdgeError, match="--gate needs"):
        export_tiny(tmp_path / "b", gate=True, **{"calib": frames, **options})


@pytest.mark.parametrize("name", ["yolo26n", "yolov5n"])
def test_models_with_nothing_to_gain_are_refused(data, frames, tmp_path, name):
    with pytest.raises(YoloEdgeError, match="two full 3x3 convolutions"):
        export(data / "weights" / f"{name}.pt", tmp_path / "b", calib=frames, gate=True)
