"""`run --save`: an annotated picture for each image, and a video for each other source."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2

from yolo_edge.cli.outputs import OutputFolder
from yolo_edge.draw import annotated
from yolo_edge.errors import YoloEdgeError
from yolo_edge.head import Task
from yolo_edge.images import IMAGE_SUFFIXES, Image, encode_image
from yolo_edge.stream.flow import Result
from yolo_edge.stream.source import USUAL_RATE, Source

_WRITABLE = IMAGE_SUFFIXES - {".pgm", ".jp2"}
_LONGEST_HOLD = 1  # second for which a live video repeats a frame, in place of those dropped


class Pictures(ExitStack):
    def __init__(
        self,
        folder: Path,
        force: bool,
        sources: Sequence[Source],
        folders: Sequence[Path],
        task: Task,
    ) -> None:
        """Files keep their paths below the folder that all share, so that no names collide."""
        super().__init__()
        self._folder, self._sources, self._task = OutputFolder(folder, force), sources, task
        names = [name for source in sources for name in source.files]
        names += [s.name for s in sources if not (s.files or s.live) and os.path.exists(s.name)]
        paths = {name: Path(os.path.abspath(name)) for name in names}
        parents = [
            os.path.abspath(path) for path in (*folders, *(p.parent for p in paths.values()))
        ]
        root = os.path.commonpath(parents or ["."])
        below = {name: path.relative_to(root) for name, path in paths.items()}
        self._stills = {name: _picture_name(below[name]) for s in sources for name in s.files}
        began = time.strftime("%Y%m%d-%H%M%S")  # a later run must not replace a live recording
        self._films = {
            origin: _film_name(below.get(source.name, Path(f"stream-{began}-{origin}")))
            for origin, source in enumerate(sources)
            if not source.files
        }
        self._folder.check([*self._stills.values(), *self._films.values()])
        self._open: dict[int, _Film] = {}
        self._recorded = self.enter_context(ExitStack())  # they come one after another

    def add(self, result: Result) -> None:
        source = self._sources[result.origin]
        picture = annotated(result.picture, result.detections, self._task)
        if source.files:
            name = self._stills[result.source]
            with self._folder.new_file(name, lasting=False) as new:
                new.write_bytes(encode_image(picture, name.suffix))
            return
        if result.origin not in self._open:
            if not source.live:
                self._recorded.close()
            stack = self if source.live else self._recorded
            new = stack.enter_context(self._folder.new_file(self._films[result.origin]))
            self._open[result.origin] = stack.enter_context(_filming(new, picture, source))
        self._open[result.origin].add(picture, result.dropped)


def _picture_name(source: Path) -> Path:
    return source if source.suffix.lower() in _WRITABLE else Path(f"{source}.jpg")


def _film_name(source: Path) -> Path:
    return source if source.suffix == ".mp4" else Path(f"{source}.mp4")


class _Film:
    def __init__(self, path: Path, first: Image, source: Source) -> None:
        self._rate = round(source.rate or USUAL_RATE, 2)
        self._size = [max(2, side // 2 * 2) for side in first.shape[1::-1]]  # as the codec needs
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        self.writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, self._rate, self._size)
        self.frames = 0

    def add(self, picture: Image, dropped: int) -> None:
        if list(picture.shape[1::-1]) != self._size:  # the writer would skip it without a word
            picture = cv2.resize(picture, self._size)
        for _ in range(1 + min(dropped, int(_LONGEST_HOLD * self._rate)) * bool(self.frames)):
            self.writer.write(picture)
            self.frames += 1


@contextmanager
def _filming(path: Path, first: Image, source: Source) -> Iterator[_Film]:
    film = _Film(path, first, source)
    try:
        yield film
    finally:
        film.writer.release()
    # OpenCV reports no failure to write, so look at what is there.
    if cv2.VideoCapture(str(path), cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FRAME_COUNT) != film.frames:
        raise YoloEdgeError(f"Could not write the video {path.name}. Is the disk full?")
