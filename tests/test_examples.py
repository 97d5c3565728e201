import re

import cv2
import numpy as np
import pytest

from support import ROOT, TENSORRT_HEADERS, python, succeeded, write_video
from video_server import VideoServer
from yolo_edge.cuda import nvcc
from yolo_edge.sample.props import NAMES
from yolo_edge.sample.scenes import scene

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def passing_cone(tmp_path_factory):
    """The camera pans past one cone, at ten frames a second."""
    picture, _ = scene((3,), (96, 96), only=NAMES.index("cone"))
    wide = cv2.copyMakeBorder(picture, 48, 48, 160, 160, cv2.BORDER_CONSTANT, value=(99, 99, 99))
    pictures = [np.ascontiguousarray(wide[:, left : left + 256]) for left in range(0, 161, 4)]
    return write_video(tmp_path_factory.mktemp("video") / "cone.avi", pictures)


def test_the_camera_loop(sample_bundle, tmp_path):
    picture, placed = scene((5,), (192, 256))
    cv2.imwrite(str(tmp_path / "scene.png"), picture)
    server = VideoServer(picture=tmp_path / "scene.png")
    try:
        output = succeeded(python(EXAMPLES / "camera_loop.py", sample_bundle, server.url, 3))
    finally:
        server.kill()
    assert len(re.findall(r"\d+ ms old, \d+ dropped", output)) == 3
    assert all(NAMES[item.class_id] in output for item in placed)


def test_tracking_in_a_video(sample_bundle, passing_cone):
    output = succeeded(python(EXAMPLES / "track_video.py", sample_bundle, passing_cone))
    assert "#1 cone: 0.0 to 4.0 s" in output


def test_supervision_counts_the_crossing(sample_bundle, passing_cone):
    output = succeeded(python(EXAMPLES / "with_supervision.py", sample_bundle, passing_cone))
    assert output == "1 crossed\n"


@pytest.mark.parametrize("folder", TENSORRT_HEADERS)
def test_the_cpp_program_compiles_against(folder, tmp_path):
    """tests/gpu/test_cameras.py runs it."""
    options = ["-c", "-isystem", folder, f"-I{nvcc.SOURCES}", "-o", str(tmp_path / "example.o")]
    nvcc.run_nvcc(*options, str(EXAMPLES / "run_engine.cpp"))
    assert b"yolo_edge_letterbox" in (tmp_path / "example.o").read_bytes()
