"""Darknet models against OpenCV 4's importer, and YOLOv1 against its formulas."""

import re
from unittest import mock

import cv2
import numpy as np
import pytest
import torch

from support import assert_tensorrt_builds, assert_whole_flow, oracle
from yolo_edge import YoloEdgeError
from yolo_edge.exporter.reference import synthetic_frames
from yolo_edge.host.decode import decode
from yolo_edge.model import darknet
from yolo_edge.model.checkpoint import load_checkpoint
from yolo_edge.thresholds import Thresholds

HEADER = np.int32([0, 2, 0, 0, 0]).tobytes()
OPENCV = """if True:
    import sys, cv2, numpy
    net = cv2.dnn.readNetFromDarknet(*sys.argv[1:3])
    net.setInput(numpy.load(sys.argv[3]))
    numpy.save(sys.argv[3], numpy.vstack(net.forward(net.getUnconnectedOutLayersNames())))
"""
GRID = """[net]
width=64
height=64
[convolutional]
filters=4
size=3
stride=8
pad=1
activation=leaky
[local]
filters=3
size=3
stride=1
pad=1
activation=leaky
[dropout]
[connected]
output=208
activation=linear
[detection]
classes=3
side=4
num=2
sqrt=1
"""


def with_random_weights(text, folder):
    """Write the cfg and a weights file of the length that it needs; return the pieces."""
    cfg, random, pieces = folder / "model.cfg", np.random.default_rng(0), []
    cfg.write_text(text)

    class Drawn:
        transposed = False

        def take(self, section, *shape):
            if section.kind == "connected" and len(pieces[-1].shape) != 1:
                values = random.uniform(0.1, 0.7, shape)
            elif len(shape) == 2:  # scale, mean, variance
                values = random.uniform([[0.5], [-0.2], [0.8]], [[1], [0.2], [1.2]], shape)
            else:
                spread = np.prod(shape[1:]) ** -0.5 if section.kind == "convolutional" else 0.1
                values = random.standard_normal(shape, np.float32) * min(spread, 0.3)
            pieces.append(values.astype(np.float32))
            return torch.from_numpy(pieces[-1])

        def check_spent(self, cfg):
            pass

    with mock.patch.object(darknet, "Weights", return_value=Drawn()):
        darknet.read_darknet(cfg, cfg)
    cfg.with_suffix(".weights").write_bytes(b"".join([HEADER, *(p.tobytes() for p in pieces)]))
    return cfg, pieces


def shrunk(data, name):
    text = (data / "darknet" / f"{name}.cfg").read_text()
    text = re.sub(r"(?m)^width *=.*", "width=160", re.sub(r"(?m)^height *=.*", "height=128", text))
    return re.sub(
        r"\[(yolo|region)\]",
        r"[\1]\nthresh=0",
        re.sub(r"(?m)^thresh *=.*", "", text),
    )


def every_row(network, images):
    with torch.no_grad():
        maps = [
            out.permute(0, 2, 3, 1).contiguous().numpy() for out in network(torch.tensor(images))
        ]
    return decode(maps, network.head, Thresholds(0, 1, 10**6))


def assert_same_rows(ours, centres, sizes, scores, scored_share=1):
    theirs = np.column_stack([centres - sizes / 2, centres + sizes / 2, scores.max(1)])
    theirs, alike = theirs[theirs[:, 4] > 0], 0
    for row in theirs:
        gaps = np.abs(ours[:, :4] - row[:4]).max(1) / max(row[2] - row[0], row[3] - row[1], 1)
        assert gaps.min() < 1e-3
        alike += ours[gaps.argmin(), 4] == pytest.approx(row[4], rel=1e-3)
    assert alike >= max(20, scored_share * len(ours))


@pytest.mark.parametrize(
    "name",
    ["yolov2", "yolov2-tiny-voc", "yolov3", "yolov3-tiny", "yolov4-tiny", "yolo-fastest-1.1"],
)
def test_it_computes_what_opencv_does(data, tmp_path, name):
    cfg, _ = with_random_weights(shrunk(data, name), tmp_path)
    images = np.random.default_rng(0).random((1, 3, 128, 160), np.float32)
    np.save(tmp_path / "io.npy", images)
    oracle("-c", OPENCV, cfg, cfg.with_suffix(".weights"), tmp_path / "io.npy")
    rows = np.load(tmp_path / "io.npy")
    ours = every_row(load_checkpoint(cfg).network, images)
    share = 0.3 if "v2" in name else 1  # its [region] layer zeroes the scores that its NMS drops
    assert_same_rows(ours, rows[:, :2] * (160, 128), rows[:, 2:4] * (160, 128), rows[:, 5:], share)


def test_yolov1_worked_from_the_formulas(tmp_path):
    cfg, (bias, weights, local_bias, local, last_bias, last) = with_random_weights(GRID, tmp_path)
    images = np.random.default_rng(0).random((1, 3, 64, 64), np.float32)

    def convolve(x, stride, kernel_at, biases):
        x, out = np.pad(x, [(0, 0), (1, 1), (1, 1)]), np.zeros((len(biases), 8, 8))
        for row, column in np.ndindex(8, 8):
            patch = x[:, row * stride :, column * stride :][:, :3, :3]
            out[:, row, column] = kernel_at(8 * row + column) @ patch.ravel()
        return np.maximum(out + biases, 0.1 * (out + biases))

    x = convolve(images[0], 8, lambda _: weights.reshape(4, -1), bias[:, None, None])
    x = convolve(x, 1, lambda position: local[position], local_bias)
    vector = last.reshape(208, -1) @ x.ravel() + last_bias
    classes, confidences, boxes = np.split(vector, [16 * 3, 16 * 5])
    cells, boxes = np.arange(16).repeat(2), boxes.reshape(32, 4)
    centres = (boxes[:, :2] + np.column_stack([cells % 4, cells // 4])) / 4 * 64
    scores = (confidences[:, None] * classes.reshape(16, 3)[cells]).clip(0, 1)
    ours = every_row(load_checkpoint(cfg).network, images)
    assert_same_rows(ours, centres, boxes[:, 2:] ** 2 * 64, scores)


@pytest.mark.parametrize("name", ["yolov1", "yolov2", "yolov3-tiny", "yolov4-tiny"])
def test_export_int8_and_every_back_end(data, tmp_path, name):
    text = GRID if name == "yolov1" else shrunk(data, name)
    slim = re.sub(r"filters=(256|512|1024)\b", "filters=64", text)
    cfg, _ = with_random_weights(slim.replace("softmax=1", "softmax=0"), tmp_path)
    (frames := tmp_path / "frames").mkdir()
    for index, frame in enumerate(synthetic_frames(8)):
        cv2.imwrite(str(frames / f"{index}.png"), frame)
    with mock.patch("yolo_edge.exporter.hold_out._CONFIDENT", 0.1):
        bundle = assert_whole_flow(cfg, frames, tmp_path)
    assert bundle.head.resize == "stretch"
    assert_tensorrt_builds(bundle.folder, tmp_path)


def test_darknets_own_resizing_and_names(data, tmp_path):
    cfg, _ = with_random_weights(GRID.replace("[net]", "[net]\nletter_box=1"), tmp_path)
    assert load_checkpoint(cfg).network.head.names == ("0", "1", "2")
    cfg.with_suffix(".names").write_bytes("\ufeffcone\r\nsign \r\nünï\r\n\r\n".encode())
    head = load_checkpoint(cfg.with_suffix(".weights")).network.head
    assert (head.names, head.resize, head.padding) == (("cone", "sign", "ünï"), "letterbox", 127)
    with pytest.raises(YoloEdgeError, match="20 names for 3 classes"):
        load_checkpoint(cfg, names=data / "darknet" / "voc.names")


def test_weights_that_do_not_fit_their_cfg(data):
    small, large = (data / "darknet" / f"yolo-fastest-1.1{size}.cfg" for size in ("", "-xl"))
    with pytest.raises(YoloEdgeError, match=r"line \d+: \[convolutional\] needs more weights"):
        load_checkpoint(large, weights=small.with_suffix(".weights"))
    with pytest.raises(YoloEdgeError, match="do not belong together"):
        load_checkpoint(small, weights=large.with_suffix(".weights"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[dropout]", "[sam]", r"line 16: \[sam\] is not a layer"),
        ("filters=4", "filters=four", r"line 4: .*`filters=` with a number"),
        ("activation=linear", "activation=gelu", "gelu"),
        ("classes=3", "classes=4", "does not fit the 208"),
        ("[dropout]", "[route]\nlayers=7", "does not come before"),
        ("pad=1", "pad 1", "line 8: expected"),
    ],
)
def test_a_bad_cfg_names_its_line(tmp_path, old, new, message):
    cfg, _ = with_random_weights(GRID, tmp_path)
    cfg.write_text(GRID.replace(old, new))
    with pytest.raises(YoloEdgeError, match=message):
        load_checkpoint(cfg)
