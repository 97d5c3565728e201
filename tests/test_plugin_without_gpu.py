"""nvcc builds the plugin for real, and its kernels run on the CPU against the host's."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cameras import CAMERA_FORMATS, camera_frame
from nms_cases import CASES, head_of
from support import ROOT, TENSORRT_HEADERS
from yolo_edge import Frame
from yolo_edge.cuda import kernels, nvcc
from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import place
from yolo_edge.host.decode import decode
from yolo_edge.host.letterbox import letterboxed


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


@pytest.mark.parametrize("folder", TENSORRT_HEADERS)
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


def kernel_input(on_host, frame, shape, resize):
    bits = frame.bits if frame.layout.deep else 0
    source = kernels.Source(frame.pixels.ctypes.data, frame.stride, frame.layout, bits)
    packed = kernels.packed_frame(source, place(frame.shape, shape, resize), 127)
    images = np.zeros((2, 3, *shape), np.float32)
    on_host.yolo_edge_letterbox(bytes(len(packed)) + packed, 2, *shape, False, images.ctypes, None)
    return images[1].transpose(1, 2, 0)


@pytest.mark.parametrize(
    "size", [(720, 1280), (1080, 1920), (375, 500), (97, 31), (1, 1), (20, 8000)]
)
@pytest.mark.parametrize("resize", ["letterbox", "stretch", "crop"])
def test_letterbox_matches_opencv(on_host, size, resize):
    picture = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    expected = letterboxed(picture, (96, 160), head_of(1, resize=resize, padding=127))
    found = kernel_input(on_host, Frame(picture, "bgr"), (96, 160), resize)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1)


@pytest.mark.parametrize("padding", [0, 26])
@pytest.mark.parametrize("name", CAMERA_FORMATS)
def test_each_format_is_converted_as_opencv_does_it(on_host, name, padding):
    frame, converted = camera_frame(None, name, padding)
    same_size = kernel_input(on_host, frame, frame.shape, "letterbox")
    np.testing.assert_array_equal(same_size, converted)
    expected = letterboxed(converted, (32, 32), head_of(1, padding=127))
    np.testing.assert_allclose(
        kernel_input(on_host, frame, (32, 32), "letterbox"), expected, atol=1
    )
