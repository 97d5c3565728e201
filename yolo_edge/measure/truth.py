"""One labelled object, whichever file it came from, and how a dataset's classes meet a model's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolo_edge.errors import YoloEdgeError


@dataclass(frozen=True)
class Truth:
    """Coordinates are fractions of the image's width and height."""

    class_id: int  # the model's
    box: tuple[float, ...] = (0, 0, 1, 1)  # x1, y1, x2, y2
    polygons: tuple[NDArray[np.float64], ...] = ()  # each (points, 2)
    run_lengths: dict[str, Any] | None = None  # COCO's other form of a mask
    keypoints: NDArray[np.float64] | None = None  # (K, 3): x, y, and 0 if not labelled
    area: float | None = None  # in pixels, where the labels state it
    crowd: bool = False


def model_class_ids(theirs: dict[int, str] | None, ours: tuple[str, ...]) -> dict[int, int]:
    """By name where the model knows every name, or else in order if the lists are as long.

    Lists differ in spelling (sofa, couch), and class folders are often codes.
    """
    if theirs is None:
        return {class_id: class_id for class_id in range(len(ours))}
    in_order = {key: class_id for class_id, key in enumerate(sorted(theirs))}
    if tuple(theirs[key] for key in in_order) == ours:
        return in_order
    known = {name.casefold(): class_id for class_id, name in enumerate(ours)}
    named = {
        key: known[name.casefold()] for key, name in theirs.items() if name.casefold() in known
    }
    if len(named) == len(theirs):
        return named
    if len(theirs) == len(ours) and named.items() <= in_order.items():
        return in_order
    stranger = next(name for key, name in theirs.items() if key not in named)
    raise YoloEdgeError(
        f"The dataset's {len(theirs)} classes are not the model's {len(ours)}: the model has no "
        f"{stranger!r}. Use a dataset labelled for this model."
    )
