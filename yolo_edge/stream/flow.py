"""Capture, inference and the caller's loop, each on its own thread, with short queues between."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from yolo_edge.detections import Detections
from yolo_edge.errors import YoloEdgeError
from yolo_edge.frames import Picture, bgr_of
from yolo_edge.images import Image
from yolo_edge.stream.source import Capture, Source
from yolo_edge.stream.tracker import Tracker

OnError = Callable[[str, YoloEdgeError], None]
Start = Callable[[Picture], Future[Detections]]

_AHEAD = 2  # frames of a file that may wait at each step
_JOIN_SECONDS = 15  # longer than a stalled camera takes to time out


@dataclass(frozen=True, eq=False)
class Result:
    """One frame of a stream, and what was found in it."""

    detections: Detections
    source: str  # the image's path, or the source's name without passwords
    origin: int  # which of the stream's `sources`
    index: int  # among that source's frames, the dropped ones included
    timestamp: float | None  # live: `time.time()` on arrival; video: its position; bag: its stamp
    dropped: int  # frames of that source since its last result
    reconnects: int
    picture: Picture = field(repr=False)

    @property
    def image(self) -> Image:
        """In BGR."""
        return bgr_of(self.picture)


@dataclass
class _Item:
    index: int
    capture: Capture
    outcome: Detections | BaseException | None = None
    is_last: bool = False  # it stands for the source's end, or for what ended it
    started: Future[Detections] | None = None


@dataclass
class _Lane:
    source: Source
    tracker: Tracker | None
    captured: deque[_Item] = field(default_factory=deque)
    detected: deque[_Item] = field(default_factory=deque)
    delivered: int = -1
    ended: bool = False

    def has_room(self, queue: deque[_Item]) -> bool:
        return self.source.live or len(queue) < _AHEAD

    def put(self, queue: deque[_Item], item: _Item) -> None:
        if self.source.live and not item.is_last:
            queue.clear()  # only the newest matters
        queue.append(item)


class Stream:
    """An iterator of `Result`. Leaving the loop, a `with` block or `close` stops its threads.

    Live sources take turns. Recorded ones come one after another, in order.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        detect: Callable[[Picture], Detections],
        new_tracker: Callable[[], Tracker] | None,
        on_error: OnError | None,
        start: Start | None = None,  # takes each frame as it is read, in place of `detect`
    ) -> None:
        self.sources = tuple(sources)
        lanes = [_Lane(source, new_tracker() if new_tracker else None) for source in sources]
        self._work, self._on_error = _Work(lanes, detect, start), on_error
        self.close = weakref.finalize(self, self._work.close)

    def __iter__(self) -> Iterator[Result]:
        return self

    def __next__(self) -> Result:
        while taken := self._work.take():
            origin, item = taken
            lane, capture = self._work.lanes[origin], item.capture
            dropped, lane.delivered = item.index - lane.delivered - 1, item.index
            if isinstance(item.outcome, Detections):
                assert not isinstance(capture.picture, YoloEdgeError)
                when = (item.index, capture.timestamp, dropped, capture.reconnects)
                return Result(item.outcome, capture.name, origin, *when, capture.picture)
            if isinstance(item.outcome, YoloEdgeError) and self._on_error:
                self._on_error(capture.name, item.outcome)
            elif item.outcome:
                self.close()
                raise item.outcome
        self.close()
        raise StopIteration

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Work:
    """What the threads share. It does not refer to the Stream, so that dropping that stops them."""

    def __init__(
        self, lanes: list[_Lane], detect: Callable[[Picture], Detections], start: Start | None
    ) -> None:
        self.lanes, self._detect, self._start = lanes, detect, start
        self._changed, self._stop = threading.Condition(), threading.Event()
        self._turns = {"captured": 0, "detected": 0}
        recorded = [lane for lane in lanes if not lane.source.live]
        readers = [recorded, *([lane] for lane in lanes if lane.source.live)]
        self._threads = [
            threading.Thread(target=job, name="yolo_edge stream", daemon=True)
            for job in [partial(self._infer), *(partial(self._read, own) for own in readers)]
        ]
        for thread in self._threads:
            thread.start()

    def take(self) -> tuple[int, _Item] | None:
        with self._changed:
            while not self._stop.is_set() and not all(lane.ended for lane in self.lanes):
                if taken := self._next("detected", lambda lane: True):
                    self.lanes[taken[0]].ended = taken[1].is_last
                    return taken
                self._changed.wait()
        return None

    def close(self) -> None:
        self._stop.set()
        with self._changed:
            self._changed.notify_all()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(_JOIN_SECONDS)

    def _read(self, lanes: list[_Lane]) -> None:
        for lane in lanes:
            name = lane.source.name
            end = _Item(0, Capture(YoloEdgeError(), name, None), is_last=True)
            try:
                with closing(lane.source.captures(self._stop)) as captures:
                    for index, capture in enumerate(captures):
                        item = _Item(index, capture)
                        if self._start and not isinstance(capture.picture, YoloEdgeError):
                            item.started = self._start(capture.picture)
                        if not self._queue(lane, item):
                            return
            except BaseException as error:  # raised again in the caller's thread
                end.outcome = error
            self._queue(lane, end)

    def _queue(self, lane: _Lane, item: _Item) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._stop.is_set() or lane.has_room(lane.captured))
            lane.put(lane.captured, item)
            self._changed.notify_all()
        return not self._stop.is_set()

    def _infer(self) -> None:
        while not self._stop.is_set():
            with self._changed:
                taken = self._next("captured", lambda lane: lane.has_room(lane.detected))
                if taken is None:
                    if not self._stop.is_set():
                        self._changed.wait()
                    continue
            lane, item = self.lanes[taken[0]], taken[1]
            if not item.is_last:
                item.outcome = self._outcome(item, lane.tracker)
            with self._changed:
                lane.put(lane.detected, item)
                self._changed.notify_all()

    def _outcome(self, item: _Item, tracker: Tracker | None) -> Detections | BaseException:
        capture = item.capture
        if isinstance(capture.picture, YoloEdgeError):
            return capture.picture
        try:
            found = item.started.result() if item.started else self._detect(capture.picture)
            return tracker.update(found, capture.timestamp) if tracker else found
        except BaseException as error:  # raised again in the caller's thread
            return error

    def _next(self, queue: str, may: Callable[[_Lane], bool]) -> tuple[int, _Item] | None:
        """From the lanes in turn. Of the recorded ones, only the first unfinished one is open."""
        recorded = (n for n, lane in enumerate(self.lanes) if not (lane.source.live or lane.ended))
        open_now = [n for n, lane in enumerate(self.lanes) if lane.source.live]
        open_now += [n for n in [next(recorded, None)] if n is not None]
        for number in sorted(open_now, key=lambda n: (n - self._turns[queue]) % len(self.lanes)):
            waiting = getattr(self.lanes[number], queue)
            if waiting and may(self.lanes[number]):
                self._turns[queue] = number + 1
                self._changed.notify_all()
                return number, waiting.popleft()
        return None
