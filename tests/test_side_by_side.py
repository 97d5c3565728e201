"""Large batches and long recordings run two frames at a time, and must not show it."""

import threading
import time
from unittest import mock

import cv2
import numpy as np
import pytest

from support import frames_of, read_video, write_video
from yolo_edge import Detector, Tracker, YoloEdgeError
from yolo_edge.backends import openvino
from yolo_edge.backends.options import Options


def helpers():
    return [thread for thread in threading.enumerate() if "side by side" in thread.name]


@pytest.fixture
def detector(tiny_bundle):
    # A test worker may have only one core.
    with (
        mock.patch.object(openvino, "threads_for_each", return_value=1),
        Detector(tiny_bundle, "openvino", "int8") as detector,
    ):
        yield detector


@pytest.fixture
def pictures(tiny_bundle):
    return [np.roll(frame, 9 * step, 1) for frame in frames_of(tiny_bundle) for step in range(15)]


def assert_alike(these, those):
    assert sum(map(len, these)) > 0
    for this, that in zip(these, those, strict=True):
        np.testing.assert_allclose(this.to_rows(), that.to_rows(), atol=1e-3)


def test_a_large_batch_of_mixed_shapes_keeps_its_order(detector, pictures):
    mixed = [picture[: 60 + 70 * (index % 6)] for index, picture in enumerate(pictures[:19])]
    before = helpers()
    singly = [detector(picture, 0.05) for picture in mixed]
    assert helpers() == before
    began = time.perf_counter()
    together = detector.batch(mixed, 0.05)
    elapsed = (time.perf_counter() - began) * 1e3
    assert_alike(together, singly)
    assert 0 < sum(sum(found.timing.values()) for found in together) <= elapsed
    assert len(set(helpers()) - set(before)) == 2
    detector.close()
    assert set(helpers()) <= set(before)
    with pytest.raises(YoloEdgeError, match="closed"):
        detector.batch(mixed)


def test_a_long_video_is_tracked_in_order(detector, pictures, tmp_path):
    video, tracker, before = write_video(tmp_path / "v.avi", pictures), Tracker(0.15), helpers()
    results = list(detector.stream(video, 0.15, track=True))
    assert set(helpers()) - set(before)
    expected = [
        tracker.update(detector(picture, Tracker.FAINT), result.timestamp)
        for picture, result in zip(read_video(video), results, strict=True)
    ]
    assert_alike([result.detections for result in results], expected)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result.detections.track_ids, wanted.track_ids)


def test_a_bad_file_among_many_is_reported_in_its_place(detector, pictures, tmp_path):
    for index, picture in enumerate(pictures):
        cv2.imwrite(str(tmp_path / f"{index:03}.jpg"), picture)
    (tmp_path / "030.jpg").write_bytes(b"")
    seen = []
    for result in detector.stream(tmp_path, on_error=lambda name, error: seen.append(name)):
        seen.append(result.source)
    assert seen == sorted(map(str, tmp_path.iterdir()))


def test_closing_in_the_middle_of_a_recording_ends_it(detector, pictures, tmp_path):
    before, stream = helpers(), detector.stream(write_video(tmp_path / "v.avi", pictures))
    assert next(stream).index == 0
    detector.close()
    assert not list(stream) and set(helpers()) <= set(before)


@pytest.mark.parametrize(
    ("cores", "threads", "device", "each"),
    [(8, None, None, 4), (8, 2, "cpu", 1), (8, 3, None, 0), (1, 4, None, 0), (8, None, "GPU", 0)],
)
def test_no_more_threads_run_than_were_asked_for(cores, threads, device, each):
    with mock.patch.object(openvino.runtime, "core") as core:
        core().get_property.return_value = (1, cores)
        assert openvino.threads_for_each(2, Options(640, device, threads)) == each
