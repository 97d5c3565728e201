"""The wheel, outside the checkout. This installs the runtime's dependencies from the index."""

import shutil
import subprocess
import sysconfig
import zipfile

import pytest

from support import ROOT, python, succeeded


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that both must be complete."""
    folder = tmp_path_factory.mktemp("wheel")
    unwanted = shutil.ignore_patterns(".*", "*.egg-info", "build", "demo", "__pycache__")
    shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=unwanted)
    succeeded(python("-m", "build", "--outdir", folder, folder / "source", env={"PYTHONPATH": ""}))
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    succeeded(python("-m", "venv", "--without-pip", folder / "env"))
    pip = ["-m", "pip", "--python", folder / "env" / "bin" / "python", "install", "--no-compile"]
    succeeded(python(*pip, f"{wheel}[openvino]", env={"PYTHONPATH": ""}))
    return folder


def command(installed, *words):
    program = ["env", "-u", "PYTHONPATH", installed / "env" / "bin" / "yolo-edge", *words]
    return subprocess.run(program, cwd=installed, capture_output=True, text=True)


def test_the_wheel_holds_the_plugin_and_the_sample_and_only_our_package(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {f"yolo_edge/cuda/sources/{path.name}" for path in (ROOT / "plugins").iterdir()} <= names
    assert {"yolo_edge/sample/sample.safetensors", "yolo_edge/py.typed"} <= names
    assert all(name.startswith(("yolo_edge/", "yolo_edge-")) for name in names)


def test_the_runtime_alone_runs_a_bundle_and_names_the_extra_for_the_rest(installed, tiny_bundle):
    assert not list(installed.glob("env/lib/*/site-packages/torch"))
    picture = tiny_bundle / "self_test" / "0.jpg"
    assert "cone" in succeeded(
        command(installed, "run", tiny_bundle, picture, "--track", "--conf", "0.02")
    )
    succeeded(command(installed, "bench", tiny_bundle, "--runs", "1", "--precision", "int8"))
    for words, extra in [(["demo"], "export"), (["train", "yolov8n", "d", "-o", "r"], "train")]:
        result = command(installed, *words)
        assert result.returncode == 1 and f"with its `{extra}` extra" in result.stderr


def test_the_demo_runs_from_the_wheel(installed, tmp_path):
    """PyTorch is gigabytes, so it is borrowed from this environment, behind the wheel's files."""
    [packages] = installed.glob("env/lib/*/site-packages")
    paths = f"{packages}:{sysconfig.get_path('purelib')}"
    script = "import yolo_edge.cli as cli; print(cli.__file__); cli.main(['demo'])"
    output = succeeded(python("-S", "-c", script, env={"PYTHONPATH": paths}, cwd=tmp_path))
    assert output.startswith(str(packages)) and (tmp_path / "demo" / "demo.jpg").is_file()
