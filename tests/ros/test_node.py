"""The node on real rclpy and Fast DDS, in a network namespace that has only loopback."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from cameras import camera_frame
from support import ISOLATED, ROOT, succeeded
from yolo_edge import Detector
from yolo_edge.sample.scenes import scene

ROS = Path(os.environ.get("YOLO_EDGE_TEST_ROS") or Path(sys.prefix) / "ros")
PICTURE = scene((5,), (360, 480))[0]


@pytest.fixture(scope="module")
def report(sample_bundle, task_bundle, tmp_path_factory):
    if not ROS.is_dir() or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs the ROS environment that `make test` installs, and user namespaces")
    folder = tmp_path_factory.mktemp("ros")
    paths = [ROOT, ROOT / "ros", ROOT / "tests", sysconfig.get_path("purelib")]
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "AMENT_PREFIX_PATH": str(ROS),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_HOME": str(folder),
    }
    script = [ROS / "bin" / "python", Path(__file__).with_name("talk_to_node.py")]
    command = [*ISOLATED, *script, sample_bundle, task_bundle("obb"), folder / "report"]
    succeeded(subprocess.run(command, env=env, capture_output=True, text=True))
    return json.loads((folder / "report").read_text())


@pytest.fixture(scope="module")
def detector(sample_bundle):
    with Detector(sample_bundle) as detector:
        yield detector


def assert_published(published, found):
    assert len(found) > 0
    assert [entry["class_id"] for entry in published] == list(map(str, found.class_ids))
    boxes = np.array([entry["box"] for entry in published])
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    np.testing.assert_allclose(corners, found.boxes, atol=1e-3)
    np.testing.assert_allclose([entry["score"] for entry in published], found.scores, atol=1e-6)


@pytest.mark.parametrize("padding", [0, 32])
@pytest.mark.parametrize(
    ("encoding", "name"), [("bgr8", "bgr"), ("rgb8", "rgb"), ("mono8", "mono8"), ("yuv422", "uyvy")]
)
def test_an_image_comes_back_as_detections_with_its_header(
    report, detector, encoding, name, padding
):
    assert_published(report[f"{encoding} {padding}"], detector(camera_frame(PICTURE, name)[1]))


def test_a_compressed_image_and_an_empty_one(report, detector):
    assert_published(report["compressed"], detector(PICTURE))
    assert report["empty"] == []


def test_a_malformed_image_is_reported_and_the_node_lives_on(report):
    assert "has 1000 bytes" in report["error"]
    assert not report["answered the malformed"]
    assert report["after the error"] == report["bgr8 0"]
    assert int(report["figures"]["failed"]) > 0 and float(report["figures"]["latency p50 ms"]) > 0
    assert "dropped" in report["figures"]


def test_late_subscribers_get_the_labels_and_a_picture(report, detector):
    assert report["labels"] == [list(pair) for pair in enumerate(detector.names)]
    assert report["drawn"] == [480, 360, "bgr8", True]


def test_parameters_change_while_it_runs_and_bad_ones_are_refused(report, detector):
    for reason, cause in zip(
        report["refusals"], ["conf=7", "unicorn", "not a bundle"], strict=True
    ):
        assert cause in reason
    first, second = report["tracked"]
    assert_published(second, detector(PICTURE, classes=[0, 1]))
    assert [entry["id"] for entry in first] == [entry["id"] for entry in second]
    assert len({entry["id"] for entry in second} - {""}) == len(second)


def test_another_bundles_rotated_boxes_turn_as_ros_has_it(report, task_bundle):
    with Detector(task_bundle("obb")) as detector:
        rotated = detector(PICTURE, conf=0.05).rotated
    assert len(rotated) > 0
    published = [[*entry["box"], -entry["theta"]] for entry in report["rotated"]]
    np.testing.assert_allclose(published, rotated, atol=1e-3)


def test_the_lifecycle(report):
    assert report["states"] == ["inactive", "unconfigured", "inactive", "active"]
    assert report["status"] == 0
    status, message = report["missing"]
    assert status == 1 and "not a bundle" in message and "Traceback" not in message
