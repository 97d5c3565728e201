"""From what a user names to a source of frames."""

import glob
import os
import re
import threading
from collections.abc import Generator, Sequence
from itertools import groupby
from pathlib import Path

from yolo_edge.errors import YoloEdgeError
from yolo_edge.images import image_paths, is_video, media_among, media_below, read_image
from yolo_edge.stream import video
from yolo_edge.stream.bag import bag, is_bag
from yolo_edge.stream.secrets import redacted
from yolo_edge.stream.source import Capture, Source

SourceName = str | int | os.PathLike[str] | Source


def open_sources(
    names: Sequence[SourceName], reconnect: float, topic: str | None, bits: int | None
) -> list[Source]:
    """Images that are named one after another, as a shell expands a pattern, are one source."""
    sources: list[Source] = []
    for are_media, run in groupby(names, _is_media_file):
        if are_media:
            sources += _files("the images", [Path(name) for name in run])  # type: ignore[arg-type]
        else:
            sources += [each for name in run for each in _open(name, reconnect, topic, bits)]
    return sources


def _is_media_file(name: SourceName) -> bool:
    return (
        isinstance(name, (str, os.PathLike))
        and os.path.isfile(name)
        and bool(media_among([Path(name)]))
    )


def _open(name: SourceName, reconnect: float, topic: str | None, bits: int | None) -> list[Source]:
    if isinstance(name, Source):
        return [name]
    if isinstance(name, int) and not isinstance(name, bool):
        return [video.camera(name, reconnect)]
    if not isinstance(name, (str, os.PathLike)):
        raise YoloEdgeError(
            f"A source is a path, a pattern, a URL, a pipeline or a camera's number, not a "
            f"{type(name).__name__}. For an array, call the Detector."
        )
    text, path = os.fspath(name), Path(name)
    if text and os.path.exists(text):
        if path.is_char_device():
            return [video.camera(text, reconnect)]
        if is_bag(path):
            return [bag(path, topic, bits)]
        return _files(text, media_below(path) if path.is_dir() else image_paths(path))
    if text.isdecimal() and len(text) <= 2:
        return [video.camera(int(text), reconnect)]
    if re.search(r"!\s*appsink", text):
        return [video.gstreamer(text, reconnect)]
    if re.match(r"(?i)[a-z][a-z0-9+]+://", text):
        return [video.network(text, reconnect)]
    if sources := _files(text, media_among(map(Path, glob.glob(text, recursive=True)))):
        return sources
    hint = " A GStreamer pipeline must end in `! appsink`." if " ! " in text else ""
    cause = "no image or video matches" if re.search(r"[*?]", text) else "no such file or folder"
    raise YoloEdgeError(f"{redacted(text)}: {cause}.{hint}")


def image_files(name: str, paths: Sequence[Path]) -> Source:
    def captures(stop: threading.Event) -> Generator[Capture, None, None]:
        for path in paths:
            try:
                yield Capture(read_image(path), str(path), None)
            except YoloEdgeError as error:
                yield Capture(error, str(path), None)

    return Source(name, False, captures, len(paths), files=tuple(map(str, paths)))


def _files(name: str, paths: Sequence[Path]) -> list[Source]:
    sources: list[Source] = []
    for are_videos, run in groupby(paths, is_video):
        files = list(run)
        sources += map(video.video_file, files) if are_videos else [image_files(name, files)]
    return sources
