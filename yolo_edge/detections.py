"""The result of one frame."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

# (N, 6): x1, y1, x2, y2, score, class id; best score first. A task may add columns.
Rows = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays, best score first. Index with a mask, slice or integers for a subset."""

    boxes: NDArray[np.float32]  # (N, 4): x1, y1, x2, y2 in source pixels
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    names: tuple[str, ...] = field(repr=False)  # of all the model's classes
    timing: dict[str, float] = field(default_factory=dict)  # milliseconds per stage
    masks: NDArray[np.bool_] | None = None  # (N, height, width) of the source
    keypoints: NDArray[np.float32] | None = None  # (N, K, 3): x, y, visibility
    rotated: NDArray[np.float32] | None = None  # (N, 5): centre x, y, width, height, radians
    track_ids: NDArray[np.int64] | None = None

    @classmethod
    def from_rows(cls, rows: Rows, names: tuple[str, ...], **more: Any) -> Detections:
        class_ids = rows[:, 5].astype(np.int64)
        return cls(rows[:, :4].copy(), rows[:, 4].copy(), class_ids, names, **more)

    def to_rows(self) -> Rows:
        return np.column_stack([self.boxes, self.scores, self.class_ids]).astype(np.float32)

    @property
    def labels(self) -> list[str]:
        return [self.names[class_id] for class_id in self.class_ids.tolist()]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, selection: Any) -> Detections:
        chosen = np.atleast_1d(np.arange(len(self))[selection])
        columns: dict[str, Any] = {
            name: column[chosen]
            for name, column in vars(self).items()
            if isinstance(column, np.ndarray)
        }
        return replace(self, **columns)
