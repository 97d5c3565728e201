"""Video files, cameras, network streams and GStreamer pipelines, through OpenCV."""

import logging
import re
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2

from yolo_edge.errors import YoloEdgeError
from yolo_edge.frames import as_picture
from yolo_edge.stream.secrets import redacted
from yolo_edge.stream.source import USUAL_RATE, Capture, Source

_OPEN_SECONDS, _READ_SECONDS = 10, 5
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 4.0
_CATCH_UP_SECONDS = 1.0
_CUT_SHORT = 0.9  # of what the header states, which for some containers is an estimate
_ENDS = re.compile(r"\b(?:filesrc|multifilesrc|num-buffers)\b|file://")

_log = logging.getLogger("yolo_edge")
_quiet = threading.Lock()


@dataclass(frozen=True)
class _Address:
    target: str | int
    api: int
    name: str
    remedy: str
    secret: bool = False  # `target` holds what `name` hides

    def open(self, live: bool) -> cv2.VideoCapture:
        options = []
        if self.api == cv2.CAP_FFMPEG:
            options += [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 1000 * _OPEN_SECONDS]
            options += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, 1000 * _READ_SECONDS]
            if live and hasattr(cv2, "CAP_PROP_N_THREADS"):  # each further one holds a frame back
                options += [cv2.CAP_PROP_N_THREADS, 1]
        with _silenced(self.secret):
            return cv2.VideoCapture(self.target, self.api, options)


def video_file(path: Path) -> Source:
    address = _Address(
        str(path.resolve()), cv2.CAP_FFMPEG, str(path), "It is damaged or not a video."
    )

    def captures(stop: threading.Event) -> Generator[Capture, None, None]:
        yield from _source(address, False, 0).captures(stop)

    probe = address.open(live=False)  # let go again, since a folder can hold thousands
    return Source(address.name, False, captures, *_stated(probe))


def camera(device: int | str, reconnect: float) -> Source:
    if isinstance(device, int) and not 0 <= device < 100:  # OpenCV would open some other camera
        raise YoloEdgeError(f"There is no camera {device}: they are numbered from 0 to 99.")
    name, api = (
        (f"camera {device}", cv2.CAP_ANY) if isinstance(device, int) else (device, cv2.CAP_V4L2)
    )
    remedy = "Check that it is plugged in, that no other program has it, and that you may read it."
    return _source(_Address(device, api, name, remedy), True, reconnect)


def network(url: str, reconnect: float) -> Source:
    remedy = "Check the address, the password and that the server is running."
    return _source(_redacting(url, cv2.CAP_FFMPEG, remedy), None, reconnect)


def gstreamer(pipeline: str, reconnect: float) -> Source:
    if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        raise YoloEdgeError(
            f"{redacted(pipeline)} is a GStreamer pipeline, and this OpenCV was built without "
            "GStreamer. JetPack's has it, and so has Debian's and Ubuntu's python3-opencv."
        )
    remedy = "Try it with gst-launch-1.0; it must end in an appsink that is given BGR or grey."
    address = _redacting(pipeline, cv2.CAP_GSTREAMER, remedy)
    return _source(address, not _ENDS.search(pipeline), reconnect)


def _redacting(target: str, api: int, remedy: str) -> _Address:
    return _Address(target, api, redacted(target), remedy, redacted(target) != target)


def _source(address: _Address, live: bool | None, reconnect: float) -> Source:
    """If `live` is None, it is live unless it states its length."""
    capture = address.open(live is not False)
    if not capture.isOpened():
        raise YoloEdgeError(f"Cannot open {address.name}. {address.remedy}")
    count, rate = _stated(capture)
    is_live = count is None if live is None else live

    def captures(stop: threading.Event) -> Generator[Capture, None, None]:
        try:
            if is_live:
                yield from _live(capture, address, reconnect, stop)
            else:
                yield from _recorded(capture, address, count or 0, 1 / (rate or USUAL_RATE))
        finally:
            capture.release()

    return Source(address.name, is_live, captures, None if is_live else count, rate)


def _stated(capture: cv2.VideoCapture) -> tuple[int | None, float | None]:
    count, rate = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS)
    return count if count > 0 else None, rate if 0 < rate < 1000 else None


def _recorded(
    capture: cv2.VideoCapture, address: _Address, count: int, period: float
) -> Iterator[Capture]:
    done, seconds = 0, 0.0
    while (image := capture.read()[1]) is not None:
        stated = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        seconds = stated if stated > seconds or not done else seconds + period  # raw H.264 has none
        done += 1
        yield Capture(as_picture(image), address.name, seconds)
    if not done:
        raise YoloEdgeError(f"{address.name} gave no frames. {address.remedy}")
    if max(done, seconds / period) + 1 < _CUT_SHORT * count:
        raise YoloEdgeError(
            f"{address.name} is cut short: it ends after {done} of its {count} frames."
        )


def _live(
    capture: cv2.VideoCapture, address: _Address, reconnect: float, stop: threading.Event
) -> Iterator[Capture]:
    reconnects, lost_at, wait = 0, None, _FIRST_WAIT
    try:
        while True:
            grabbed = _catch_up(capture) if address.api == cv2.CAP_FFMPEG else capture.grab()
            while grabbed:
                arrived = time.time()
                if (image := capture.retrieve()[1]) is None:
                    break
                if lost_at is not None:
                    _log.warning(
                        "%s is back after %.1f s.", address.name, time.monotonic() - lost_at
                    )
                    reconnects, lost_at, wait = reconnects + 1, None, _FIRST_WAIT
                yield Capture(as_picture(image), address.name, arrived, reconnects)
                grabbed = capture.grab()
            capture.release()
            if lost_at is None:
                lost_at = time.monotonic()
                _log.warning("Lost %s. Trying again for %g s.", address.name, reconnect)
            left = reconnect - (time.monotonic() - lost_at)
            if left <= 0:
                raise YoloEdgeError(
                    f"Lost {address.name}, and it did not come back in {reconnect:g} s. "
                    + address.remedy
                )
            if stop.wait(min(wait, left)):
                return
            capture, wait = address.open(live=True), min(2 * wait, _LONGEST_WAIT)
    finally:
        capture.release()


def _catch_up(capture: cv2.VideoCapture) -> bool:
    """Grab past what FFmpeg read to open the stream: those frames are old, and come at once."""
    deadline = time.monotonic() + _CATCH_UP_SECONDS
    grabbed = capture.grab()
    while grabbed and time.monotonic() < deadline:
        clock, working = time.monotonic(), time.thread_time()
        grabbed = capture.grab()
        if time.monotonic() - clock > 2 * (time.thread_time() - working) + 0.005:  # it had to wait
            break
    return grabbed


@contextmanager
def _silenced(needed: bool) -> Iterator[None]:
    """OpenCV's warnings quote the address."""
    if not needed:
        yield
        return
    control = getattr(cv2.utils, "logging", cv2)  # where OpenCV 4 and 5 keep it
    with _quiet:
        level = control.getLogLevel()
        control.setLogLevel(0)
        try:
            yield
        finally:
            control.setLogLevel(level)
