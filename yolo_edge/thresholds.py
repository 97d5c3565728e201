"""What one call keeps and drops."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real

import numpy as np

from yolo_edge.errors import YoloEdgeError
from yolo_edge.head import Head

ClassChoice = int | str | Iterable[int | str] | None


@dataclass(frozen=True)
class Thresholds:
    conf: float = 0.25
    iou: float | None = None  # by default, the head's
    max_det: int = 300
    classes: tuple[int, ...] | None = None
    agnostic: bool = False

    def __post_init__(self) -> None:
        for name, value in (("conf", self.conf), ("iou", 0 if self.iou is None else self.iou)):
            if not (isinstance(value, (float, Real)) and 0 <= value <= 1):
                raise YoloEdgeError(f"{name}={value!r}: expected a number from 0 to 1.")
        if not isinstance(self.max_det, (int, Integral)) or self.max_det < 1:
            raise YoloEdgeError(f"max_det={self.max_det!r}: expected a whole number, 1 or more.")

    def iou_for(self, head: Head) -> float:
        return head.iou if self.iou is None else self.iou

    def bar(self, head: Head) -> np.float32:
        """`conf` in the terms of the head's scores, rounded as the CUDA plugin rounds it."""
        return _bar(float(self.conf), head.logits)


@lru_cache(maxsize=16)
def _bar(conf: float, logits: bool) -> np.float32:
    conf = float(np.float32(conf))
    if not logits:
        return np.float32(conf)
    if conf in (0, 1):
        return np.float32(math.inf if conf else -math.inf)
    return np.float32(math.log(conf / (1 - conf)))


def class_ids_of(choice: ClassChoice, names: tuple[str, ...]) -> tuple[int, ...] | None:
    """The ids for one or several class names or ids."""
    if choice is None:
        return None
    several = isinstance(choice, Iterable) and not isinstance(choice, str)
    class_ids: list[int] = []
    for wanted in choice if several else [choice]:  # type: ignore[union-attr]
        if isinstance(wanted, Integral) and 0 <= int(wanted) < len(names):
            class_ids.append(int(wanted))
        elif wanted in names:
            class_ids += [class_id for class_id, name in enumerate(names) if name == wanted]
        else:
            raise YoloEdgeError(
                f"The model has no class {wanted!r}. Use an id from 0 to {len(names) - 1} or a "
                f"name such as {names[0]!r}; `yolo-edge info BUNDLE` lists them."
            )
    return tuple(class_ids)
