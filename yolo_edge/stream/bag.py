"""The images of a ROS bag, read without ROS."""

import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yolo_edge.errors import YoloEdgeError, needs_extra
from yolo_edge.frames import Frame
from yolo_edge.stream.source import Capture, Source

_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(map(_is_bag_file, path.iterdir()))
    return _is_bag_file(path)


def _is_bag_file(path: Path) -> bool:
    return path.suffix.lower() in (".bag", ".db3", ".mcap", ".zstd")


def bag(path: Path, topic: str | None, bits: int | None) -> Source:
    with _reader(path) as reader:
        counts = {
            name: info.msgcount for name, info in reader.topics.items() if info.msgtype in _TYPES
        }
        seconds = reader.duration / 1e9
    chosen = topic or (next(iter(counts)) if len(counts) == 1 else None)
    if chosen not in counts:
        problem = f"has no images on {topic}" if topic else "needs a topic"
        offer = (
            f"Give one of {', '.join(counts)} as the topic." if counts else "It holds no images."
        )
        raise YoloEdgeError(f"The bag {path} {problem}. {offer}")

    def captures(stop: threading.Event) -> Generator[Capture, None, None]:
        with _reader(path) as reader:
            messages = reader.messages(reader.topics[chosen].connections)
            for number, (connection, recorded, raw) in enumerate(messages):
                message = reader.deserialize(raw, connection.msgtype)
                stamp, picture = (
                    message.header.stamp,
                    _frame(message, bits, f"{path}, image {number}"),
                )
                yield Capture(picture, str(path), stamp.sec + stamp.nanosec / 1e9 or recorded / 1e9)

    count = counts[chosen]
    return Source(str(path), False, captures, count, (count - 1) / seconds if count > 1 else None)


def _frame(message: Any, bits: int | None, where: str) -> Frame | YoloEdgeError:
    try:
        return Frame.from_ros(message, bits)
    except YoloEdgeError as error:
        return YoloEdgeError(f"{where}: {error}")


@contextmanager
def _reader(path: Path) -> Iterator[Any]:
    with needs_extra("bags"):
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    try:
        # Before Iron, bags do not hold their messages' definitions.
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            yield reader
    except Exception as error:  # its storage plugins let their own errors through
        raise YoloEdgeError(f"Cannot read the bag {path}: {error}") from error
