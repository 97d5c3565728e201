import hashlib
import http.server
import os
import shlex
import threading
import zipfile

import pytest
import torch

from support import python, succeeded, yolo_edge
from yolo_edge import YoloEdgeError
from yolo_edge.model import inert_pickle
from yolo_edge.model.checkpoint import load_checkpoint
from yolo_edge.model.network import UnsupportedError
from yolo_edge.model.ultralytics import network_of


@pytest.fixture
def weights(data):
    return data / "weights" / "yolov8n.pt"


class Hostile:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.system, (f"touch {shlex.quote(str(self.marker))}",)


def test_nothing_that_a_pickle_names_is_called(tmp_path):
    torch.save({"model": Hostile(tmp_path / "made")}, tmp_path / "hostile.pt")
    assert inert_pickle.load(tmp_path / "hostile.pt")["model"].path.endswith("system")
    with pytest.raises(YoloEdgeError, match=r"hostile\.pt.*system"):
        load_checkpoint(tmp_path / "hostile.pt")
    assert not (tmp_path / "made").exists()


def test_tensors_come_back_as_torch_reads_them(tmp_path):
    grid = torch.arange(24.0).reshape(4, 6)
    stored = [grid.T, grid[1:, 2:5], grid.half(), grid.bfloat16(), torch.tensor(7), torch.empty(0)]
    torch.save(stored, tmp_path / "tensors.pt")
    torch.testing.assert_close(inert_pickle.load(tmp_path / "tensors.pt"), stored, rtol=0, atol=0)


def test_ultralytics_is_never_imported(weights):
    script = """if True:
        import sys
        from yolo_edge.model.checkpoint import load_checkpoint
        checkpoint = load_checkpoint(sys.argv[1])
        print(checkpoint.network.head.names[9], checkpoint.source.licence)
        print("ultralytics" in sys.modules)
    """
    output = succeeded(python("-c", script, weights))
    assert output.startswith("traffic light AGPL-3.0") and output.endswith("False\n")


def layer(checkpoint, index):
    return checkpoint["model"].state["_modules"]["model"].state["_modules"][str(index)]


def test_what_we_cannot_reproduce_is_named_with_its_layer(weights):
    checkpoint = inert_pickle.load(weights)
    layer(checkpoint, 4).state["_parameters"]["gate"] = torch.ones(1)
    with pytest.raises(UnsupportedError, match=r"model\.4 .*gate"):
        network_of(checkpoint)
    layer(checkpoint, 3).path = "my_fork.Attention"
    with pytest.raises(UnsupportedError, match=r"model\.3 \(my_fork\.Attention\)"):
        network_of(checkpoint)
    layer(checkpoint, 0).state["_modules"]["bn"].state["_parameters"]["bias"][0] = torch.nan
    with pytest.raises(UnsupportedError, match=r"model\.0\.bn .*NaN"):
        network_of(checkpoint)


def test_files_that_are_not_checkpoints(weights, tmp_path):
    (tmp_path / "cut.pt").write_bytes(weights.read_bytes()[:100_000])
    (tmp_path / "empty.pt").touch()
    zipfile.ZipFile(tmp_path / "other.pt", "w").close()
    torch.save({"weight": torch.ones(1)}, tmp_path / "state.pt")
    causes = {"cut": "damaged", "empty": "damaged", "other": "torch.save", "state": "state_dict"}
    for name, cause in {**causes, "yolov8n": "no such file"}.items():
        with pytest.raises(YoloEdgeError, match=f"{name}.pt.*{cause}"):
            load_checkpoint(tmp_path / f"{name}.pt")


@pytest.fixture
def hub(weights, tmp_path):
    """The environment for a local Hugging Face server that has only yolov8n."""
    content = weights.read_bytes()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            found = self.path == "/Ultralytics/YOLOv8/resolve/main/yolov8n.pt"
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", "1" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", len(content) * found)
            self.end_headers()
            return found

        def do_GET(self):
            self.wfile.write(content * self.do_HEAD())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        server.shutdown()


def test_a_name_is_fetched_and_its_licence_shown(hub, tmp_path):
    options = ["-o", tmp_path / "n.bundle", "--imgsz", "64", "--target", "host"]
    assert "AGPL-3.0" in succeeded(yolo_edge("export", "yolov8n", *options, env=hub))


def test_a_failed_fetch_says_how_to_pass_a_file(hub, tmp_path):
    result = yolo_edge("export", "yolov8s", "-o", tmp_path / "s.bundle", env=hub)
    assert result.returncode == 1
    assert "yolo-edge export path/to/yolov8s.pt" in result.stderr
    assert "Traceback" not in result.stderr
