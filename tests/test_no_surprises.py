"""Nothing calls home, installs anything, or writes outside the cache and its outputs."""

import os
import subprocess
import sys

import pytest

from support import ISOLATED, ROOT, succeeded

EVERYTHING = """if True:
    import subprocess, sys
    started = []
    sys.addaudithook(lambda event, given: event == "subprocess.Popen" and started.append(given[1]))
    from yolo_edge.cli import app
    for command in sys.argv[1:]:
        app(command.split(), standalone_mode=False)
    assert not [words for words in started if "pip" in words or "install" in words], started
    assert not {"nncf", "ultralytics"} & sys.modules.keys()
"""
COMMANDS = [
    "info",
    "sample data --train 8 --val 4 --test 0 --frame 64x48",
    "train sample.safetensors data -o run --epochs 1 --imgsz 128 --batch 4 --lr 0",
    "export run/best.safetensors -o bundle --calib data/train --target host --min-agreement 0",
    "compile bundle --backend openvino",
    "run bundle data/val --backend onnxruntime --track --save out",
    "eval bundle data/data.yaml",
    "bench bundle --runs 1 --precision int8 --html page.html",
]


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    if subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs user namespaces")
    library = tmp_path_factory.mktemp("recorder") / "record.so"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", ROOT / "tests" / "record_network.c", "-o", library], check=True
    )
    return library


def attempts(recorder, folder, *arguments):
    """As a user's shell has it, with no opt-out set, in a namespace that has no network."""
    (folder / "home").mkdir()
    (log := folder / "network.log").touch()
    env = {
        "PATH": os.environ["PATH"],
        "HOME": folder / "home",
        "LD_PRELOAD": recorder,
        "NETWORK_LOG": log,
    }
    command = [*ISOLATED, sys.executable, "-c", *arguments]
    succeeded(subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True))
    return log.read_text().split()


def test_the_recorder_sees_a_lookup(recorder, tmp_path):
    script = "import cv2; cv2.VideoCapture('rtsp://camera.invalid/', cv2.CAP_FFMPEG)"
    assert "camera.invalid" in attempts(recorder, tmp_path, script)


def test_no_command_touches_the_network(recorder, tmp_path):
    (tmp_path / "sample.safetensors").symlink_to(
        ROOT / "yolo_edge" / "sample" / "sample.safetensors"
    )
    assert attempts(recorder, tmp_path, EVERYTHING, *COMMANDS) == []
    assert {path.name for path in (tmp_path / "home").iterdir()} <= {".cache", ".config"}
