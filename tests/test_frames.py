import types

import cv2
import numpy as np
import pytest

from cameras import BITS, CAMERA_FORMATS, camera_frame, samples_of
from support import assert_same, frames_of
from yolo_edge import Detector, Frame, YoloEdgeError


@pytest.fixture(scope="module")
def detector(tiny_bundle):
    with Detector(tiny_bundle) as detector:
        yield detector


@pytest.fixture(scope="module")
def picture(tiny_bundle):
    return cv2.resize(frames_of(tiny_bundle)[0], (322, 242))


@pytest.mark.parametrize("padding", [0, 26])
@pytest.mark.parametrize("name", CAMERA_FORMATS)
def test_each_format_gives_the_detections_of_opencvs_conversion(detector, picture, name, padding):
    frame, converted = camera_frame(picture, name, padding)
    expected = detector(converted, conf=0.01)
    assert len(expected)
    assert_same([detector(frame, conf=0.01)], [expected])
    assert np.shares_memory(frame.pixels, frame.buffer)
    if not name.startswith("mono"):  # and the colours are the right way round
        assert np.abs(converted.astype(int) - picture).mean() < 6

    held = detector.frame_buffer(name, width=322, height=242, stride=frame.stride, bits=frame.bits)
    held.pixels[:] = frame.pixels
    assert_same([detector(held, conf=0.01)], [expected])
    as_rows = Frame(frame.pixels, name, bits=frame.bits)
    assert np.shares_memory(as_rows.pixels, frame.buffer)
    np.testing.assert_array_equal(as_rows.to_bgr(), converted)


def test_other_ways_to_hold_the_same_bytes(picture):
    rows = samples_of(picture, "yuyv")
    padded = np.pad(rows.reshape(242, -1), [(0, 0), (0, 12)])
    expected = Frame(rows, "yuv422_yuy2").to_bgr()
    for frame in (
        Frame(rows.reshape(1, -1), "YUYV", 322, 242),  # as cv2.VideoCapture gives raw frames
        Frame(padded, "yuyv", width=322),
        Frame(padded.tobytes()[:-12], "yuyv", 322, 242, 656),  # the last row without its padding
        Frame(memoryview(bytearray(rows)), "yuyv", 322, 242),
        Frame(np.asfortranarray(rows), "yuyv"),
        Frame(rows[::-1].copy()[::-1], "yuyv"),
    ):
        np.testing.assert_array_equal(frame.to_bgr(), expected)


def test_a_ros_image_in_either_byte_order(picture):
    frame, converted = camera_frame(picture, "mono16", 4)
    for big, data in enumerate([frame.buffer, frame.buffer.view(np.uint16).byteswap().tobytes()]):
        message = types.SimpleNamespace(
            encoding="mono16", width=322, height=242, step=frame.stride, is_bigendian=big, data=data
        )
        np.testing.assert_array_equal(Frame.from_ros(message, BITS).to_bgr(), converted)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((bytes(24), "i420", 4, 4), "Choose from bgr"),
        ((bytes(24), "nv12"), "`width` and `height`"),
        ((bytes(23), "nv12", 4, 4), "has 23 bytes"),
        ((bytes(48), "nv12", 4, 4), "stride of 4 that is 24"),  # padding that was not declared
        ((bytes(24), "bgr", 4, 4, 6), "Check the format"),
        ((bytes(18), "yuyv", 3, 3), "odd size"),
        ((bytes(32), "mono16", 4, 4), "needs `bits`"),
        ((bytes(16), "mono8", 4, 4, 4, 12), "has 8"),
        ((bytes(16), "mono8", 4.0, 4), "whole number"),
        ((bytes(4), "bayer_rggb", 2, 2), "3x3"),
        ((None, "bgr", 4, 4), "NoneType"),
        ((np.zeros((4, 6), np.uint8), "bgr"), "give the `width`"),
        ((np.zeros((4, 4, 3), np.uint8), "rgba"), "not a rgba frame"),
        ((np.zeros((4, 4, 3), np.uint8), "rgb", 4, 5), "not a 4x5 rgb frame"),
        ((np.zeros((4, 4), np.float32), "mono8"), "float32"),
        ((np.zeros((4, 4), ">u2"), "mono16", None, None, None, 12), "little-endian"),
    ],
)
def test_a_frame_that_does_not_add_up_is_refused(arguments, cause):
    with pytest.raises(YoloEdgeError, match=cause):
        Frame(*arguments)


def test_values_beyond_the_stated_depth_are_refused(detector):
    with pytest.raises(YoloEdgeError, match="holds 4095, which bits=10"):
        detector(Frame(np.full((8, 8), 4095, np.uint16), "mono16", bits=10))


def test_a_gpu_array_is_never_read_as_host_memory(detector):
    interface = {"shape": (8, 8, 3), "typestr": "|u1", "data": (1 << 40, False), "version": 2}
    with pytest.raises(YoloEdgeError, match="on a GPU"):
        detector(types.SimpleNamespace(__cuda_array_interface__=interface))
