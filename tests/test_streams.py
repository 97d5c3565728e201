import gc
import json
import signal
import subprocess
import sys
import threading
import time
from itertools import islice

import cv2
import numpy as np
import pytest

from cameras import camera_frame
from support import assert_same, frames_of, read_video, write_video, yolo_edge
from video_server import VideoServer, age_of
from yolo_edge import Detector, YoloEdgeError
from yolo_edge.stream.secrets import redacted


@pytest.fixture(scope="module")
def detector(tiny_bundle):
    with Detector(tiny_bundle) as detector:
        yield detector


@pytest.fixture(scope="module")
def pictures(tiny_bundle):
    first = cv2.resize(frames_of(tiny_bundle)[0], (160, 120))
    return [np.roll(first, step, 1) for step in range(24)]


@pytest.fixture
def video(pictures, tmp_path):
    return write_video(tmp_path / "clip ü.avi", pictures)


def stream_threads():
    return [thread for thread in threading.enumerate() if thread.name == "yolo_edge stream"]


def test_a_video_loses_no_frame_to_a_slow_caller(detector, video):
    results = []
    for result in detector.stream(video, conf=0.02):
        time.sleep(0.005)
        results.append(result)
    decoded = read_video(video)
    assert [(result.index, result.dropped) for result in results] == [(n, 0) for n in range(24)]
    assert [result.timestamp for result in results] == pytest.approx(np.arange(24) / 10)
    np.testing.assert_array_equal([result.image for result in results], decoded)
    assert_same([result.detections for result in results], detector.batch(decoded, conf=0.02))
    assert not stream_threads()


def test_folders_patterns_and_lists_keep_their_order(detector, pictures, video, tmp_path):
    paths = [tmp_path / f"[{index}].png" for index in range(4)]
    for path, picture in zip(paths, pictures, strict=False):
        cv2.imwrite(str(path), picture)
    names = list(map(str, paths))
    for source, expected in [
        (tmp_path, names + [str(video)] * 24),
        (f"{tmp_path}/*.png", names),
        (
            [video, paths[2], names[0], video],
            [str(video)] * 24 + [names[2], names[0]] + [str(video)] * 24,
        ),
    ]:
        assert [result.source for result in detector.stream(source)] == expected


def test_a_bad_file_raises_in_its_place_or_is_reported(detector, pictures, video, tmp_path):
    for name in "ac":
        cv2.imwrite(str(tmp_path / f"{name}.png"), pictures[0])
    (tmp_path / "b.png").touch()
    (tmp_path / "a.mp4").write_text("not a video")
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    stream = detector.stream(tmp_path)
    assert next(stream).source.endswith("a.png")
    with pytest.raises(YoloEdgeError, match=r"b\.png: it is empty"):
        next(stream)
    errors = []
    results = list(
        detector.stream(tmp_path, on_error=lambda name, error: errors.append(str(error)))
    )
    assert 5 < len(results) < 20
    assert "b.png" in errors[0] and "not a video" in errors[1] and "of its 24 frames" in errors[2]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing.mp4", "no such file"),
        ("", "no such file"),
        ("missing/*.jpg", "no image or video matches"),
        (200, "from 0 to 99"),
        ("20270102", "no such file"),
        (93, "Cannot open camera 93"),
        ("videotestsrc ! videoconvert", "appsink"),
        (np.zeros((4, 4, 3), np.uint8), "call the Detector"),
    ],
)
def test_a_source_that_is_not_there_is_named(detector, source, cause):
    with pytest.raises(YoloEdgeError, match=cause):
        detector.stream(source)


def test_a_gstreamer_pipeline_runs_or_names_what_is_missing(detector):
    pipeline = "videotestsrc num-buffers=5 ! videoconvert ! video/x-raw,format=BGR ! appsink"
    if cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        assert [result.index for result in detector.stream(pipeline)] == list(range(5))
    else:
        with pytest.raises(YoloEdgeError, match="built without GStreamer"):
            detector.stream(pipeline)


def test_leaving_the_loop_or_closing_the_detector_stops_the_threads(tiny_bundle, video, server):
    with Detector(tiny_bundle) as detector:
        for _ in detector.stream([video, server.url]):
            break
        gc.collect()
        assert not stream_threads()
        kept = detector.stream(server.url)
        next(kept)
    assert not stream_threads()
    assert list(kept) == []


def test_a_slow_caller_gets_the_newest_frame_and_the_count_of_the_rest(detector, server):
    results, ages = [], []
    for result in islice(detector.stream(server.url), 6):
        results.append(result)
        ages.append(age_of(result.image))
        time.sleep(0.4)
    # A queue would be two seconds behind by now. benchmarks/live_stream.py measures the real bound.
    assert ages[-1] < 1
    assert results[-1].index + 1 == len(results) + sum(result.dropped for result in results) > 30
    assert results[0].timestamp < results[-1].timestamp < time.time()


def test_several_cameras_share_a_detector(detector, server):
    other = VideoServer()
    try:
        origins = [result.origin for result in islice(detector.stream([server.url, other.url]), 60)]
    finally:
        other.kill()
    assert min(origins.count(0), origins.count(1)) > 5


def test_a_restarted_server_is_survived_and_a_dead_one_raises(detector, server, caplog):
    with detector.stream(server.url, reconnect=60) as stream:
        assert next(stream).reconnects == 0
        server.kill()
        time.sleep(0.3)
        server.start()
        after = next(result for result in stream if result.reconnects)
    assert after.image[50:].mean() == pytest.approx(99, abs=3)
    assert "Lost http://robot:***@" in caplog.text and "is back" in caplog.text

    stream = detector.stream(server.url, reconnect=0.5)
    server.kill()
    with pytest.raises(YoloEdgeError, match=r"did not come back in 0\.5 s"):
        list(stream)
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("rtsp://me:p@ss/w0rd@cam.test:554/a", "rtsp://me:***@cam.test:554/a"),
        ("https://t0ken@cam.test/a", "https://***@cam.test/a"),
        ("http://cam.test:80/v?user=me&PWD=abc&n=1", "http://cam.test:80/v?user=me&PWD=***&n=1"),
        ("rtsp://cam.test/user=me_password=abc", "rtsp://cam.test/user=me_password=***"),
        ('rtspsrc user-pw="a b" latency=0 ! appsink', "rtspsrc user-pw=*** latency=0 ! appsink"),
        ("rtsp://cam.test:554/stream", "rtsp://cam.test:554/stream"),
    ],
)
def test_passwords_are_hidden(text, shown):
    assert redacted(text) == shown


def test_a_refused_password_is_in_no_output(tiny_bundle, server):
    result = yolo_edge("run", tiny_bundle, server.url.replace("s3cret", "wr0ng"))
    assert result.returncode == 1 and "Cannot open http://robot:***@" in result.stderr
    assert "wr0ng" not in result.stdout + result.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_a_live_run_keeps_its_outputs(tiny_bundle, server, tmp_path, stop):
    command = ["-m", "yolo_edge", "run", tiny_bundle, server.url, "--json", "-", "--save", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *command], **pipes) as process:
        lines = [process.stdout.readline() for _ in range(5)]
        process.send_signal(stop)
        rest, messages = process.communicate()
    assert process.returncode == 0, messages
    assert json.loads(lines[0])["source"] == server.url.replace("s3cret", "***")
    assert "s3cret" not in rest + messages and "dropped" in messages
    [film] = tmp_path.glob("stream-*.mp4")
    assert len(read_video(film)) >= 4


def test_run_tracks_a_video_into_a_video(cli, tiny_bundle, video, tmp_path):
    for _ in range(2):
        output = cli(
            "run", tiny_bundle, video, "--track", "--conf", 0.1, "--json", "o", "--save", "out"
        )
    assert "24 frames" in output
    lines = [json.loads(line) for line in (tmp_path / "o").read_text().splitlines()]
    assert [line["frame"] for line in lines] == list(range(24))
    ids = [{entry["track_id"] for entry in line["detections"]} - {-1} for line in lines]
    assert ids[0] & ids[1]
    assert len(read_video(tmp_path / "out" / "clip ü.avi.mp4")) == 24


def write_bag(path, topics, storage="SQLITE3"):
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_JAZZY)
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage]) as writer:
        for topic, (kind, messages) in topics.items():
            kind = f"sensor_msgs/msg/{kind}"
            connection = writer.add_connection(topic, kind, typestore=store)
            for index, fields in enumerate(messages):
                stamp = store.types["builtin_interfaces/msg/Time"](100 + index, 500_000_000)
                message = store.types[kind](
                    store.types["std_msgs/msg/Header"](stamp, "cam"), *fields
                )
                writer.write(connection, (index + 1) * 10**9, store.serialize_cdr(message, kind))
    return path


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_a_ros_bag(detector, pictures, tmp_path, storage):
    frames, converted = zip(*(camera_frame(each, "uyvy", 8) for each in pictures[:3]), strict=True)
    raw = [(120, 160, "yuv422", 0, frame.stride, frame.buffer) for frame in frames]
    packed = [("png", cv2.imencode(".png", picture)[1].ravel()) for picture in converted]
    topics = {"/raw": ("Image", raw), "/packed": ("CompressedImage", packed)}
    bag = write_bag(tmp_path / "bag", topics, storage)
    with pytest.raises(YoloEdgeError, match="one of /packed, /raw"):
        detector.stream(bag)
    for topic in topics:
        results = list(detector.stream(bag, conf=0.02, topic=topic))
        assert [result.timestamp for result in results] == [100.5, 101.5, 102.5]
        assert_same([result.detections for result in results], detector.batch(converted, conf=0.02))


def test_run_saves_a_bag_as_a_video_and_reports_its_bad_image(cli, tiny_bundle, pictures, tmp_path):
    images = [(120, 160, "bgr8", 0, 480, picture.ravel()) for picture in pictures[:3]]
    images[1] = (*images[1][:5], images[1][5][:100])
    write_bag(tmp_path / "drive", {"/camera": ("Image", images)})
    assert "image 1: The buffer has 100 bytes" in cli(
        "run", tiny_bundle, "drive", "--save", "out", status=1
    )
    assert len(read_video(tmp_path / "out" / "drive.mp4")) == 2
