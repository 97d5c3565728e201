"""Kills, full disks, races and read-only homes: the earlier output stays whole."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from support import ROOT, frames_of, python, succeeded, write_video, yolo_edge
from yolo_edge import Detector, YoloEdgeError, cache, sample
from yolo_edge.bundle import Bundle
from yolo_edge.files import hashes_below
from yolo_edge.model import stored
from yolo_edge.sample.dataset import write_dataset
from yolo_edge.staging import staged

# Runs the command line, and kills itself at the nth file operation below a folder that matches.
KILLED = """if True:
    import os, signal, sys
    from yolo_edge.cli import main
    pattern, left, sent, *command = sys.argv[1:]
    left = [int(left)]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    def watch(event, details):
        if event in ("open", "os.rename", "os.remove") and pattern in str(details[0]):
            left[0] -= 1
            if not left[0]:
                os.kill(os.getpid(), int(sent))
    sys.addaudithook(watch)
    main(command)
"""
SMALL_DISK = """if True:
    import resource, signal, sys
    from yolo_edge.cli import main
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
    main(sys.argv[2:])
"""
EXPORT = [
    "export",
    ROOT / "tests" / "fixtures" / "checkpoint-1-obb.safetensors",
    "--target",
    "host",
    "-o",
]


def killed(pattern, nth, *command, sent=signal.SIGKILL):
    return python("-c", KILLED, pattern, nth, int(sent), *command)


def assert_one_message(result, cause):
    assert result.returncode == 1 and cause in result.stderr, result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("is_folder", [False, True])
def test_a_kill_at_every_line_leaves_the_old_output_or_the_new(tmp_path, is_folder):
    script = """if True:
        import os, sys, filelock
        from pathlib import Path
        from yolo_edge import staging
        target, is_folder = Path(sys.argv[1]), sys.argv[2] == "True"
        def write(text):
            with staging.staged(target) as new:
                new.mkdir() if is_folder else None
                for path in [new / "a", new / "b"] if is_folder else [new]:
                    path.write_text(text)
        def die_at(lines):
            def trace(frame, event, argument):
                if frame.f_code.co_filename in (staging.__file__, "<string>"):
                    return trace if next(lines, None) is not None else os._exit(9)
            sys.settrace(trace)
        for count in range(500):
            for left in target.parent.glob(".*"):
                os.utime(left, (0, 0))
            write("old")
            if not os.fork():
                die_at(iter(range(count)))
                write("new")
                os._exit(0)
            status = os.wait()[1]
            print(*(path.read_text() for path in (target.iterdir() if is_folder else [target])))
            if not status:
                break
    """
    states = succeeded(python("-c", script, tmp_path / "out", is_folder)).splitlines()
    assert 30 < len(states) < 500
    assert set(states) == ({"old old", "new new"} if is_folder else {"old", "new"})
    assert not list(tmp_path.glob(".*")), "a later write clears what the killed ones left"


def test_a_living_writers_work_is_not_cleared(tmp_path):
    with staged(tmp_path / "out") as slow:
        slow.write_text("slow")
        with staged(tmp_path / "out") as quick:
            quick.write_text("quick")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]


def test_export_spares_the_earlier_bundle_whatever_stops_it(tiny_bundle, tmp_path):
    bundle = shutil.copytree(tiny_bundle, tmp_path / "bundle")
    before = hashes_below(bundle)
    assert killed("host-fp32.onnx", 1, *EXPORT, bundle).returncode == -signal.SIGKILL
    interrupted = killed("host-fp32.onnx", 1, *EXPORT, bundle, sent=signal.SIGINT)
    assert interrupted.returncode == 130 and "Traceback" not in interrupted.stderr
    assert_one_message(python("-c", SMALL_DISK, 2000, *EXPORT, bundle), "Cannot write")
    assert hashes_below(bundle) == before and list(tmp_path.iterdir()) == [bundle]


def test_compile_keeps_nothing_when_it_is_killed_or_the_disk_fills(tiny_bundle, empty_cache):
    command = ["compile", tiny_bundle, "--backend", "openvino", "--precision", "fp32"]
    assert killed(".partial/", 3, *command).returncode == -signal.SIGKILL
    assert cache.entries("openvino") == []
    assert_one_message(python("-c", SMALL_DISK, 2000, *command), "Cannot write")
    assert cache.entries("openvino") == []
    assert "Self-test passed" in succeeded(yolo_edge(*command))
    assert not list(empty_cache.rglob("*.partial"))


def test_training_that_is_killed_while_it_saves_resumes(tmp_path):
    write_dataset(tmp_path / "data", counts=(4, 2, 0), shape=(48, 64))
    run = tmp_path / "run"
    command = [
        "train",
        "yolov8p",
        tmp_path / "data",
        "-o",
        run,
        "--imgsz",
        64,
        "--batch",
        2,
        "--epochs",
        3,
    ]
    assert killed(".partial/last.safetensors", 8, *command).returncode == -signal.SIGKILL
    assert len(stored.load(run / "last.safetensors").training["history"]) == 1
    assert_one_message(python("-c", SMALL_DISK, 100_000, *command), "Cannot write")
    assert stored.load(run / "best.safetensors").network.head.task == "detect"
    output = succeeded(yolo_edge(*command))
    assert "Epoch 1," not in output.partition("Best")[0] and "Epoch 3," in output
    assert not list(run.glob(".*"))


def test_run_keeps_its_earlier_outputs(tiny_bundle, tmp_path):
    video = write_video(tmp_path / "a.avi", frames_of(tiny_bundle) * 3)
    command = ["run", tiny_bundle, video, "--save", tmp_path / "out"]
    succeeded(yolo_edge(*command, "--json", tmp_path / "out" / "lines"))
    before = hashes_below(tmp_path / "out")
    assert_one_message(python("-c", SMALL_DISK, 2000, *command), "disk full")
    interrupted = killed("a.avi.mp4", 2, *command, "--conf", 0.01, sent=signal.SIGINT)
    assert interrupted.returncode == 130 and "Traceback" not in interrupted.stderr
    assert hashes_below(tmp_path / "out") == before


def test_two_processes_compile_one_bundle_at_once(tiny_bundle, empty_cache):
    command = [sys.executable, "-m", "yolo_edge", "compile", tiny_bundle, "--backend", "openvino"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    outputs = [
        each.communicate()[0] for each in [subprocess.Popen(command, **pipes) for _ in "abc"]
    ]
    assert all("Self-test passed" in output for output in outputs)
    assert sum("Compiling" in output for output in outputs) == 1
    assert [entry.is_intact() for entry in cache.entries("openvino")] == [True]


def test_a_read_only_home_works_and_shares_no_cache_with_strangers(tiny_bundle, tmp_path):
    env = {
        "HOME": "/proc/nobody",
        "XDG_CACHE_HOME": "",
        "YOLO_EDGE_CACHE": "",
        "TMPDIR": str(tmp_path),
    }
    command = ["run", tiny_bundle, tiny_bundle / "self_test" / "0.jpg"]
    assert "0.jpg: " in succeeded(yolo_edge(*command, env=env))
    spare = tmp_path / f"yolo_edge-{os.getuid()}"
    assert list(spare.rglob("entry.json"))
    spare.chmod(0o777)
    assert_one_message(yolo_edge(*command, env=env), "not yours alone")


@pytest.mark.parametrize(
    "change",
    [
        {"names": ["only one"]},
        {"bins": 4},
        {"extras": 2**31},
        {"strides": [8, 8]},
        {"strides": [16]},
        {"task": "pose", "extras": 6},
        {"task": "classify"},
    ],
)
def test_a_manifest_that_misdescribes_its_graph_never_runs(tiny_bundle, tmp_path, change):
    Detector(tiny_bundle).close()  # so that the same graphs have passed their self-test
    bundle = shutil.copytree(tiny_bundle, tmp_path / "bundle")
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["head"] |= change
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(YoloEdgeError, match=r"self-test|damaged"):
        Detector(bundle, "openvino", "fp32")


def test_a_bundle_with_a_file_missing_is_named(tiny_bundle, tmp_path, empty_cache):
    bundle = shutil.copytree(tiny_bundle, tmp_path / "bundle")
    (bundle / Bundle.open(bundle).manifest.self_test.answers).unlink()
    with pytest.raises(YoloEdgeError, match=r"damaged \(self_test/answers\.json is missing"):
        Detector(bundle)


def test_the_demo_leaves_a_strangers_files_alone(cli, tmp_path):
    (tmp_path / "demo").mkdir()
    shutil.copy(sample.MODEL, tmp_path / "demo" / "demo.jpg")
    assert "--force" in cli("demo", status=1)
