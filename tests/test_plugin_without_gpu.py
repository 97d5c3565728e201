"""nvcc builds the plugin for real, and its kernels run on the CPU against the host's."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from nms_cases import CASES, head_of
from support import ROOT
from yolo_edge.cuda import kernels, nvcc
from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import place
from yolo_edge.host.decode import decode
from yolo_edge.host.letterbox import letterboxed

# TensorRT's headers come with no package, so only a developer who has some can name them.
HEADERS = list(filter(None, os.environ.get("YOLO_EDGE_TEST_HEADERS", "").split(os.pathsep)))


@pytest.fixture(scope="module")
def on_host(tmp_path_factory):
    """The plugin's own sources and entry points, with each launch run by tests/cuda_on_host.h."""
    folder = tmp_path_factory.mktemp("kernels")
    for source in nvcc.SOURCES.glob("*.cu"):
        launch = r"emulated::launch(\2, [&] { \1(\3); });"
        text = re.sub(r"([\w:]+)<<<(.*?)>>>\((.*?)\);", launch, source.read_text(), flags=re.DOTALL)
        (folder / f"{source.stem}.cpp").write_text(f'#include "cuda_on_host.h"\n{text}')
    options = [f"-I{nvcc.SOURCES}", f"-I{ROOT / 'tests'}", "-Xcompiler=-ffp-contract=off"]
    nvcc.run_nvcc(*options, *map(str, folder.glob("*.cpp")), "-o", str(folder / "on_host.so"))
    return kernels.load(folder / "on_host.so")


def test_it_builds_once_for_orin_hopper_and_thor(empty_cache, monkeypatch):
    library = nvcc.library(["87", "90", "110"])
    for architecture in (b"sm_87", b"sm_90", b"sm_110"):
        assert architecture in library.read_bytes()
    meaning = kernels.meaning_of(head_of(80))
    assert kernels.load(library).yolo_edge_nms_workspace_bytes(meaning, 2, 8400) > 2 * 8400 * 6 * 4
    monkeypatch.delattr(subprocess, "run")
    assert nvcc.library(["87", "90", "110"]) == library


def test_a_failed_build_quotes_nvcc_and_leaves_nothing(empty_cache):
    with pytest.raises(YoloEdgeError, match="compute_1"):
        nvcc.library(["1"])
    assert not list(empty_cache.rglob("*.so"))


@pytest.mark.parametrize("folder", HEADERS)
def test_the_adaptor_compiles_against(folder, tmp_path, monkeypatch):
    version = ".".join(nvcc._release_of(Path(folder)))
    monkeypatch.setenv("TENSORRT_INCLUDE_DIR", folder)
    source, output = nvcc.adaptor_source(version), tmp_path / "adaptor.o"
    nvcc.run_nvcc("-c", "-isystem", str(nvcc.find_headers(version)), str(source), "-o", str(output))
    assert b"YoloEdgeBatchedNMS" in output.read_bytes()


def test_headers_of_another_release_are_refused(tmp_path, monkeypatch):
    defines = "#define TRT_MAJOR_ENTERPRISE 10\n#define TRT_MINOR_ENTERPRISE 16\n"
    (tmp_path / "NvInferVersion.h").write_text(defines)
    monkeypatch.setenv("TENSORRT_INCLUDE_DIR", str(tmp_path))
    assert nvcc.find_headers("10.16.2.5") == tmp_path
    with pytest.raises(YoloEdgeError, match=r"headers of TensorRT 10\.3\.0"):
        nvcc.find_headers("10.3.0")


@pytest.mark.parametrize(("dtype", "channels_last"), [(np.float32, False), (np.float16, True)])
@pytest.mark.parametrize("name", CASES)
def test_nms_equals_the_hosts_bit_for_bit(on_host, name, dtype, channels_last):
    case = CASES[name]
    wanted, cells = case.thresholds, case.head.cell_count(case.shape)
    second_of_two = [np.concatenate([m - 9, m]) for m in case.laid_out(dtype, channels_last)]
    addresses = [values.ctypes.data for values in second_of_two]
    heads = kernels.heads_at(addresses, case.head, case.shape, 2, dtype == np.float16)
    heads.channels_last = channels_last
    mask = [wanted.classes is None or n in wanted.classes for n in range(len(case.head.names))]
    counts, rows = np.empty(2, np.int32), np.empty((2, cells, 6 + case.head.extras), np.float32)
    workspace = np.full(
        on_host.yolo_edge_nms_workspace_bytes(heads.meaning, 2, cells), 255, np.uint8
    )
    buffers = [array.ctypes for array in (np.int32(mask), counts, rows, workspace)]
    on_host.yolo_edge_batched_nms(
        heads, kernels.packed_thresholds(wanted, case.head), *buffers, None
    )
    np.testing.assert_array_equal(rows[1, : counts[1]], decode(case.maps, case.head, wanted))


@pytest.mark.parametrize("rgb", [False, True])
@pytest.mark.parametrize(
    "size", [(720, 1280), (1080, 1920), (375, 500), (97, 31), (1, 1), (20, 8000)]
)
@pytest.mark.parametrize("resize", ["letterbox", "stretch"])
def test_letterbox_matches_opencv(on_host, size, rgb, resize):
    head = head_of(1, resize=resize, padding=127)
    frame = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    source = np.ascontiguousarray(frame[..., ::-1]) if rgb else frame
    shape, images = (96, 160), np.zeros((2, 3, 96, 160), np.float32)
    packed = kernels.packed_frame(source.ctypes.data, size, place(size, shape, resize), rgb, 127)
    on_host.yolo_edge_letterbox(bytes(len(packed)) + packed, 2, *shape, False, images.ctypes, None)
    expected = letterboxed(frame, shape, head).transpose(2, 0, 1)
    np.testing.assert_allclose(images[1], expected, rtol=0, atol=1)
