"""What every source of frames gives."""

import threading
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple

from yolo_edge.errors import YoloEdgeError
from yolo_edge.frames import Picture

USUAL_RATE = 30  # frames per second, where nothing says


class Capture(NamedTuple):
    picture: Picture | YoloEdgeError  # the error, if this one could not be read but others may be
    name: str  # of its file or its source
    timestamp: float | None  # in seconds
    reconnects: int = 0


@dataclass(frozen=True)
class Source:
    name: str  # without passwords
    live: bool  # it does not wait for us
    captures: Callable[[threading.Event], Generator[Capture, None, None]]  # until the event is set
    count: int | None = None
    rate: float | None = None  # frames per second, as it states them
    files: tuple[str, ...] = ()  # if each frame is an image file
