"""YOLO text labels: one `class x y width height` line per object, as fractions of the image."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from yolo_edge.errors import YoloEdgeError
from yolo_edge.measure.dataset import Dataset, read_text

Labels = NDArray[np.float64]  # (N, 5): the model's class id, then x1, y1, x2, y2 as fractions

_SLACK = 0.05  # labelling tools let boxes overhang the image a little


def read_labels(dataset: Dataset, names: tuple[str, ...]) -> list[Labels] | None:
    """Per image, or None if none has a label file. An image without one shows no objects."""
    files = [label_file(image) for image in dataset.images]
    if not any(files):
        return None
    class_ids = _model_class_ids(dataset.names, names)
    return [_read(file, class_ids) if file else np.empty((0, 5)) for file in files]


def label_file(image: Path) -> Path | None:
    """In the `labels` folder that mirrors `images`, or else beside the image."""
    beside = image.absolute().with_suffix(".txt")
    parts = beside.parts
    mirrors = [
        Path(*parts[:index], "labels", *parts[index + 1 :])
        for index in reversed(range(len(parts) - 1))
        if parts[index] == "images"
    ]
    return next((file for file in [*mirrors[:1], beside] if file.is_file()), None)


def _model_class_ids(theirs: dict[int, str] | None, ours: tuple[str, ...]) -> dict[int, int]:
    """By name where the model knows every name. Lists that only spell some differently go by id."""
    by_id = {class_id: class_id for class_id in range(len(ours))}
    if theirs is None or theirs == dict(enumerate(ours)):
        return by_id
    known = {name.casefold(): class_id for class_id, name in enumerate(ours)}
    matched = {
        key: known[name.casefold()] for key, name in theirs.items() if name.casefold() in known
    }
    if len(matched) == len(theirs):
        return matched
    if theirs.keys() == by_id.keys() and matched.items() <= by_id.items():
        return by_id
    stranger = next(name for key, name in theirs.items() if key not in matched)
    raise YoloEdgeError(
        f"The dataset's {len(theirs)} classes are not the model's {len(ours)}: the model has no "
        f"{stranger!r}. Use a dataset labelled for this model."
    )


def _read(file: Path, class_ids: dict[int, int]) -> Labels:
    rows = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if fields := line.partition("#")[0].split():
            try:
                rows.append(_parse(fields, class_ids))
            except ValueError as error:
                raise YoloEdgeError(f"{file}, line {number}: {error}.") from None
    return np.array(rows, np.float64).reshape(-1, 5)


def _parse(fields: list[str], class_ids: dict[int, int]) -> list[float]:
    is_polygon = len(fields) >= 7 and len(fields) % 2 == 1
    if len(fields) != 5 and not is_polygon:
        raise ValueError(
            f"expected `class x y width height` or a polygon, not {len(fields)} value(s)"
        )
    try:
        class_id, *numbers = map(float, fields)
    except ValueError:
        raise ValueError(
            f"expected only numbers, with a decimal point, in {' '.join(fields)!r}"
        ) from None
    if class_id not in class_ids:
        raise ValueError(f"class {fields[0]} is not among the ids 0 to {max(class_ids)}")
    if not all(math.isfinite(n) and -_SLACK <= n <= 1 + _SLACK for n in numbers):
        raise ValueError("coordinates must be fractions of the image's size, from 0 to 1")
    if is_polygon:
        xs, ys = numbers[::2], numbers[1::2]
        return [class_ids[int(class_id)], min(xs), min(ys), max(xs), max(ys)]
    x, y, width, height = numbers
    return [class_ids[int(class_id)], x - width / 2, y - height / 2, x + width / 2, y + height / 2]
