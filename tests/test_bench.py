import json
import shutil
import types
from html.parser import HTMLParser

import msgspec
import pytest

from boards import lay_out
from support import succeeded, yolo_edge
from yolo_edge.bench.report import entries_of, read_report, verdicts
from yolo_edge.measure import latency
from yolo_edge.sample.dataset import write_dataset

HOSTILE = "<img src=x onerror=alert(1)> & [b]"


@pytest.fixture(scope="module")
def benched(tiny_bundle, tmp_path_factory):
    """Every back end, on a Jetson's file tree."""
    folder = tmp_path_factory.mktemp("bench")
    shutil.copytree(tiny_bundle, folder / HOSTILE)
    options = [
        "--seconds",
        0.5,
        "--frame",
        "320x240",
        "--profile",
        "--json",
        "a.json",
        "--html",
        "a.html",
    ]
    env = {"YOLO_EDGE_SYSROOT": str(lay_out("orin nano", folder / "root"))}
    return folder, succeeded(yolo_edge("bench", HOSTILE, *options, cwd=folder, env=env))


def test_every_back_end_is_timed_and_each_gap_explained(benched):
    folder, output = benched
    report = read_report(folder / "a.json")
    timed = {f"{row.backend} {row.precision}" for row in report.results}
    assert timed >= {"openvino int8", "openvino fp32", "onnxruntime fp32", "pytorch fp32"}
    assert "onnxruntime fp16 cannot run here: ONNX Runtime has no fp16" in output
    assert (
        report.machine.power_mode == "MAXN_SUPER" and "OpenVINO 20" in report.versions["openvino"]
    )
    for row in report.results:
        assert list(row.stages) == ["preprocess", "inference", "postprocess", "other"]
        assert sum(row.stages.values()) == pytest.approx(row.total.mean)
        assert (
            0 < row.total.p50 <= row.total.p90 <= row.total.p99 <= row.total.max < row.cold_start_ms
        )
        assert len(row.repeats) == 3 and row.per_second > 0 and 0.8 < row.score <= 1
        assert (row.watts, row.celsius, row.throttled) == (6, 48.5, False)
        assert 6 * row.total.mean / 1e3 <= row.joules
        assert row.backend == "pytorch" or "Conv" in str(row.layers)
    # Each has a process of its own: nothing else pays for PyTorch.
    *ours, torch = (row.peak_mib for row in report.results)
    assert max(ours) < 0.8 * torch


def test_sizes_and_batches_are_swept_with_map_beside_them(cli, sample_bundle, tmp_path):
    write_dataset(tmp_path / "data", counts=(0, 12, 0), seed=4)
    options = ["--backend", "openvino", "--precision", "int8", "--imgsz", 64, "--imgsz", 256]
    options += ["--batch", 2, "--data", "data/data.yaml", "--image", "data/val", "--rate", 50]
    output = cli("bench", sample_bundle, *options, "--runs", 6, "--deadline", 5000, "--json", "r")
    small, large = read_report(tmp_path / "r").results
    assert (small.imgsz, large.imgsz, large.batch, large.calls) == (64, 256, 2, 6)
    assert small.accuracy["mAP50"] < 80 < large.accuracy["mAP50"]
    assert large.pacing.missed == 0 and "waiting" in large.stages
    assert "Most accurate within 5000 ms: openvino int8, 256 (" in output


@pytest.mark.parametrize(
    ("cost", "totals", "dropped"), [(0.03, [30] * 4, 0), (0.25, [250, 300, 250, 300], 4)]
)
def test_pacing_takes_the_newest_frame_and_counts_from_its_arrival(
    monkeypatch, cost, totals, dropped
):
    clock = types.SimpleNamespace(now=0.0)

    def wait(seconds):
        clock.now += seconds + 1e-9

    def detect(batch):
        wait(cost)
        return [types.SimpleNamespace(timing={"inference": 1e3 * cost})]

    monkeypatch.setattr(latency, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(latency, "sleep", wait)
    lap = latency.timed(detect, [[None]], 0, runs=4, rate=10)
    assert [sample["total"] for sample in lap.samples] == pytest.approx(totals, abs=1e-3)
    assert lap.dropped == dropped


def with_rows(report, *figures, metric="mAP50-95"):
    """Each is (bundle, p99, score)."""
    replace, first = msgspec.structs.replace, report.results[0]
    rows = [
        replace(
            first,
            bundle=name,
            ms={"total": replace(first.total, p99=p99)},
            accuracy={metric: score},
        )
        for name, p99, score in figures
    ]
    return entries_of([replace(report, results=rows)])


def test_the_deadline_takes_the_most_accurate_that_fits(benched):
    report = read_report(benched[0] / "a.json")
    rows = [("n", 5, 37), ("s", 12, 45), ("s slower", 13, 45), ("m", 30, 50)]
    [line] = verdicts(with_rows(report, *rows), 20)
    assert "Most accurate within 20 ms: openvino int8, s (p99 12.00" in line
    [line] = verdicts(with_rows(report, *rows), 4)
    assert "Nothing meets 4 ms. The nearest is openvino int8, n " in line
    unlabelled = with_rows(report, ("n", 5, 1.0), ("m", 9, 0.9), metric="agreement")
    first, second, caveat = verdicts(unlabelled, 20)
    assert ", n (" in first and ", m (" in second and "not ranked" in caveat


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_reports_merge_into_a_page_where_names_stay_text(benched, cli, tmp_path):
    folder, _ = benched
    other = json.loads((folder / "a.json").read_text())
    other["machine"]["model"], other["results"][0]["throttled"] = "</svg><script>Pi", True
    for row in other["results"]:
        row["bundle"] = "plain"
    (tmp_path / "b.json").write_text(json.dumps(other))
    shutil.copy(folder / "a.html", tmp_path)
    output = cli("report", folder / "a.json", "b.json", "--deadline", 1000, "--html", "a.html")
    assert output.count("Most accurate within") == 2 and "was throttled" in output
    page = Page((tmp_path / "a.html").read_text())
    assert HOSTILE in page.text and "</svg><script>Pi" in page.text and "Orin Nano" in page.text
    assert page.tags.count("svg") == 3 and page.tags.count("circle") == 2 * len(other["results"])
    assert not {"script", "img", "link"} & set(page.tags) and not {"src", "href"} & page.attributes

    assert "--force" in cli("report", "b.json", "--html", "b.json", status=1)
    assert "is not a report" in cli("report", "a.html", status=1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--backend", "tflite"], "Choose from"),
        (["--imgsz", 100], "Use 104"),
        (["--backend", "onnxruntime", "--precision", "fp16"], "No back end can run"),
        (["--image", "missing.jpg"], "no such file"),
    ],
)
def test_mistakes_are_named(cli, tiny_bundle, options, cause):
    assert cause in cli("bench", tiny_bundle, *options, status=1)
