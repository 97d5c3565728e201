import json
import re
import shlex
import shutil
import subprocess

import cv2
import numpy as np
import pytest
import typer

from support import ROOT, frames_of, python, succeeded, write_video
from yolo_edge import Detector
from yolo_edge.cli import app


@pytest.fixture
def photos(tiny_bundle, tmp_path):
    frame = frames_of(tiny_bundle)[0]
    sizes = [(160, 120), (120, 160), (160, 40), (40, 160), (90, 90), (160, 120)]
    for index, size in enumerate(sizes):
        (folder := tmp_path / "photos" / str(index)).mkdir(parents=True)
        cv2.imwrite(str(folder / "[red]a.png"), cv2.resize(frame, size))
    return tmp_path / "photos"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_run_keeps_the_order_and_gives_the_detectors_answers(cli, tiny_bundle, photos, tmp_path):
    output = cli("run", tiny_bundle, photos, "--json", "out.jsonl", "--save", "out", "--conf", 0.02)
    assert "[red]a.png" in output and "[b]ünï</b>" in output
    paths = sorted(photos.rglob("*.png"))
    with Detector(tiny_bundle) as detector:
        for line, path in zip(lines_of(tmp_path / "out.jsonl"), paths, strict=True):
            found = detector(path, conf=0.02)
            assert line["source"] == str(path)
            assert [entry["label"] for entry in line["detections"]] == found.labels
            boxes = [entry["box"] for entry in line["detections"]]
            np.testing.assert_allclose(boxes, found.boxes, atol=0.006)
            drawn = cv2.imread(str(tmp_path / "out" / path.relative_to(photos)))
            assert (drawn != cv2.imread(str(path))).any()


def test_a_bad_file_is_reported_and_the_rest_are_done(cli, tiny_bundle, photos, tmp_path):
    (photos / "cut.jpg").write_bytes((tiny_bundle / "self_test" / "0.jpg").read_bytes()[:900])
    (photos / "empty.jpg").touch()
    cv2.imwrite(str(photos / "twelve.png"), np.full((9, 9), 4095, np.uint16))
    (photos / "with no target.jpg").symlink_to("nowhere")
    output = cli("run", tiny_bundle, photos, "--json", "out.jsonl", "--save", "out", status=1)
    assert "4 of 10 files" in output
    errors = [line.get("error", "") for line in lines_of(tmp_path / "out.jsonl")]
    assert errors[:6] == [""] * 6
    assert "truncated" in errors[6] and "is empty" in errors[7] and "up to 4095" in errors[8]


def test_only_our_own_outputs_are_replaced(cli, tiny_bundle, photos, tmp_path):
    for _ in range(2):
        output = cli("run", tiny_bundle, photos, "--json", "out.jsonl", "--save", photos / "out")
        assert len(lines_of(tmp_path / "out.jsonl")) == 6
    shutil.rmtree(photos / "out")
    (tmp_path / "notes").write_text("mine")
    before = {path: path.read_bytes() for path in [*photos.rglob("*.png"), tmp_path / "notes"]}
    for option in (["--json", "notes"], ["--save", photos]):
        output = cli("run", tiny_bundle, photos, *option, status=1)
        assert "--force" in output
    assert {path: path.read_bytes() for path in before} == before
    cli("run", tiny_bundle, photos, "--json", "notes", "--force")
    assert len(lines_of(tmp_path / "notes")) == 6


def test_compiled_ir_runs_in_plain_openvino(cli, tiny_bundle):
    cli("compile", tiny_bundle, "--backend", "openvino", "--frame", "1280x720", "-o", "ir")
    script = "import openvino; print(openvino.compile_model('ir/model.xml', 'CPU').input().shape)"
    assert succeeded(python("-c", script)).strip() == "[1,72,128,3]"
    assert "TensorRT" in cli(
        "compile", tiny_bundle, "--backend", "openvino", "--batch", 2, status=1
    )


def test_eval_scores_labels_or_else_agreement(cli, tiny_bundle, photos):
    assert re.search(r"agreement with FP32 0\.9", cli("eval", tiny_bundle, photos))
    with Detector(tiny_bundle) as detector:
        for path in photos.rglob("*.png"):
            found, size = detector(path, conf=0.05), cv2.imread(str(path)).shape[1::-1]
            low, high = found.boxes[:, :2] / size, found.boxes[:, 2:] / size
            rows = np.column_stack([found.class_ids, (low + high) / 2, high - low])
            np.savetxt(path.with_suffix(".txt"), rows)
    assert "mAP50-95 100.00" in cli("eval", tiny_bundle, photos)


def test_info(cli, tiny_bundle):
    assert "openvino: OpenVINO 20" in cli("info")
    assert "2 [b]ünï</b>" in cli("info", tiny_bundle)
    assert "is not a bundle" in cli("info", "nowhere", status=1)


def test_every_option_has_help():
    for command in typer.main.get_command(app).commands.values():
        assert command.help
        assert [option.name for option in command.params if not option.help] == []


def test_the_readmes_commands_and_program_run(cli, real_bundle, data, tmp_path):
    (tmp_path / "n.bundle").symlink_to(real_bundle)  # the fixture ran the export command
    (tmp_path / "photo.jpg").symlink_to(data / "coco_val" / "images" / "000000000139.jpg")
    for kind, suffix in (("images", "jpg"), ("labels", "txt")):
        (tmp_path / "dataset" / kind).mkdir(parents=True)
        shutil.copy(
            data / "coco_val" / kind / f"000000000139.{suffix}", tmp_path / "dataset" / kind
        )
    write_video(tmp_path / "drive.mp4", [cv2.imread("photo.jpg")] * 3)
    readme = (ROOT / "README.md").read_text()
    commands = [
        shlex.split(line, comments=True) for line in re.findall("(?m)^yolo-edge (.*)", readme)
    ]
    assert [words[0] for words in commands] == ["export", "compile", "run", "run", "eval", "bench"]
    for words in commands[1:]:
        cli(*words, *(["--runs", 2, "--backend", "openvino"] if words[0] == "bench" else []))
    [program] = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    output = succeeded(python("-c", program))
    assert "person" in output and re.search(r"(?m)^0\.2 \[ ?\d+ ", output)


def test_every_link_in_the_docs_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "calibration" / "README.md"]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else [""]
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ], (page.name, anchor)


def test_make_demo_passes_a_users_names_on_as_they_are(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "yolo-edge").write_text('#!/bin/sh\nprintf "%s|" "$@"')
    (tmp_path / "bin" / "yolo-edge").chmod(0o755)
    make = ["make", "-s", "-o", f"{tmp_path}/runnable", "demo", f"VENV={tmp_path}"]
    output = subprocess.check_output([*make, "MODEL=my; model.pt", "IMAGES=it's `here`"], cwd=ROOT)
    assert output == b"demo|--model|my; model.pt|--images|it's `here`|"
