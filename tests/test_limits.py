"""Past a limit, input is refused at once: each case runs under a cap on memory and CPU time."""

import json
import shutil
import struct
import zipfile
import zlib

import pytest
import torch

from support import python, succeeded

CAPPED = """if True:
    import json, resource, sys
    from pathlib import Path
    import numpy as np
    from yolo_edge import Detector, Frame, YoloEdgeError
    from yolo_edge.images import read_image
    from yolo_edge.measure.dataset import open_dataset
    from yolo_edge.model.checkpoint import load_checkpoint
    detector = Detector(sys.argv[2])
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
    said = {}
    for name, call in json.loads(sys.argv[1]).items():
        try:
            said[name] = f"accepted: {type(eval(call))}"
        except YoloEdgeError as error:
            said[name] = str(error)
    print(json.dumps(said))
"""
CASES = {  # the call, and what its error must say
    "png": ("read_image(Path('huge.png'))", "30000x30000, and the limit"),
    "array": (
        "detector(np.broadcast_to(np.uint8(0), (20000, 20000, 3)))",
        "the limit is 250,000,000",
    ),
    "grey array": (
        "detector(np.broadcast_to(np.uint8(0), (50000, 50000)))",
        "the limit is 250,000,000",
    ),
    "frame buffer": ("detector.frame_buffer(width=10**6, height=10**6)", "the limit"),
    "imgsz": ("Detector(sys.argv[2], imgsz=32768)", "to 8192"),
    "file": ("load_checkpoint('sparse.pt')", "4,096 MiB"),
    "zip": ("load_checkpoint('zip.pt')", "over the limit"),
    "memo": ("load_checkpoint('memo.pt')", "memo"),
    "nesting": ("load_checkpoint('deep.pt')", "48 levels"),
    "shared modules": ("load_checkpoint('shared.pt')", "20,000 modules"),
    "expanded tensor": ("load_checkpoint('expanded.pt')", "bytes of weights"),
    "cfg bytes": ("load_checkpoint('long.cfg')", "1 MiB"),
    "cfg layers": ("load_checkpoint('many.cfg')", "limit is 2000"),
    "cfg width": ("load_checkpoint('wide.cfg')", "limit is 8192"),
    "cfg growth": ("load_checkpoint('growing.cfg')", "per pixel"),
    "cfg padding": ("load_checkpoint('padded.cfg')", "per pixel"),
    "yaml aliases": ("open_dataset(Path('laughs.yaml'))", "where text should be"),
    "yaml nesting": ("open_dataset(Path('deep.yaml'))", "not valid YAML"),
    "manifest": ("Detector('long.bundle')", "16 MiB"),
    "manifest nesting": ("Detector('deep.bundle')", "damaged"),
}


def write_checkpoints(folder):
    with (folder / "sparse.pt").open("wb") as file:
        file.truncate(5 << 30)
    for name, program in {"zip": bytes(40 << 20), "memo": b"\x80\x02]r\xff\xff\xff\x7f."}.items():
        with zipfile.ZipFile(folder / f"{name}.pt", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("archive/data.pkl", program)
    deep = shared = torch.nn.Identity()
    for _ in range(60):
        deep = torch.nn.Sequential(deep)
    for _ in range(30):
        shared = torch.nn.Sequential(shared, shared)
    expanded = torch.nn.Conv2d(1, 1, 1)
    expanded.weight.data = torch.zeros(1).expand(10**5, 10**5, 3, 3)
    for name, layer in {"deep": deep, "shared": shared, "expanded": expanded}.items():
        layer.f, model = -1, torch.nn.Module()
        model.model = torch.nn.Sequential(layer)
        torch.save({"model": model}, folder / f"{name}.pt")


def write_cfgs(folder):
    net, conv = "[net]\nwidth=64\nheight=64\n", "[conv]\nfilters=6\n"
    yolo = "[yolo]\nclasses=1\nanchors=1,1\n"
    for name, text in {
        "long": net + "#" * (2 << 20),
        "many": net + "[dropout]\n" * 3000,
        "wide": "[net]\nwidth=1000000\nheight=64\n",
        "growing": net + conv + "[upsample]\nstride=8\n" * 5 + yolo,
        "padded": net + conv + "padding=50000\n" + yolo,
    }.items():
        (folder / f"{name}.cfg").write_text(text)
        (folder / f"{name}.weights").write_bytes(bytes(4 * (4 + 6 + 18)))


@pytest.fixture(scope="module")
def said(tiny_bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    header = b"IHDR" + struct.pack(">2I5B", 30000, 30000, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    (folder / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk)
    write_checkpoints(folder)
    write_cfgs(folder)
    laughs = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    (folder / "laughs.yaml").write_text(f"a0: &a0 [x]\n{laughs}val: *a12\n")
    (folder / "deep.yaml").write_text("val: " + "[" * 2000)
    for name, text in {"long": " " * (17 << 20), "deep": '{"a":' * 100_000}.items():
        copy = shutil.copytree(tiny_bundle, folder / f"{name}.bundle")
        (copy / "manifest.json").write_text(text)
    calls = json.dumps({name: call for name, (call, _) in CASES.items()})
    output = succeeded(python("-c", CAPPED, calls, tiny_bundle, cwd=folder))
    (folder / "sparse.pt").unlink()
    return json.loads(output)


@pytest.mark.parametrize("name", CASES)
def test_it_is_refused_with_the_limit(said, name):
    assert CASES[name][1] in said[name]


def test_an_engines_batch(cli, tiny_bundle):
    assert "256" in cli("compile", tiny_bundle, "--batch", 257, status=2)
