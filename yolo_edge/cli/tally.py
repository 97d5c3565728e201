"""What `run` prints of its results."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from yolo_edge.errors import YoloEdgeError
from yolo_edge.stream.flow import Result


@dataclass
class _Sequence:
    began: float
    ended: float = 0
    frames: int = 0
    dropped: int = 0
    labels: Counter[str] = field(default_factory=Counter)


class Tally:
    """A line for each image, and one at the end for each video or stream."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show, self._stills, self.failures = show, 0, 0
        self._sequences: dict[tuple[int, str], _Sequence] = {}

    def add(self, result: Result, is_still: bool) -> None:
        if is_still:
            self._stills += 1
            self._show(f"{result.source}: {_counted(Counter(result.detections.labels))}")
            return
        sequence = self._sequences.setdefault(
            (result.origin, result.source), _Sequence(monotonic())
        )
        sequence.ended, sequence.frames = monotonic(), sequence.frames + 1
        sequence.dropped += result.dropped
        sequence.labels.update(result.detections.labels)

    def finish(self) -> None:
        for (_, name), seen in self._sequences.items():
            rate = (seen.frames - 1) / max(seen.ended - seen.began, 1e-9)
            self._show(
                f"{name}: {seen.frames} frames at {rate:.1f} a second, {seen.dropped} dropped; "
                f"detections: {_counted(seen.labels)}"
            )
        if self.failures and self._sequences:
            raise YoloEdgeError(f"{self.failures} source(s) or frame(s) could not be read.")
        if self.failures:
            total = self.failures + self._stills
            raise YoloEdgeError(f"{self.failures} of {total} files could not be read.")


def _counted(labels: Counter[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in labels.most_common()) or "nothing"
