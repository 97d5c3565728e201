"""YOLO text labels: a line per object, with coordinates as fractions of the image."""

from pathlib import Path

import numpy as np

from yolo_edge.errors import YoloEdgeError
from yolo_edge.files import read_text
from yolo_edge.head import Head
from yolo_edge.measure.truth import Truth

_SLACK = 0.5  # labelling tools let points overhang the image; pixels go far beyond this
_ABSURD = 1e6
_FORMS = {
    "detect": "`class x y width height` or a polygon",
    "segment": "a class and a polygon of three or more points",
    "pose": "`class x y width height` and the model's keypoints",
    "obb": "a class and four corners",
}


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


def read_label_file(file: Path, head: Head, class_ids: dict[int, int]) -> list[Truth]:
    truths = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if fields := line.partition("#")[0].split():
            try:
                truths.append(_parse(fields, head, class_ids))
            except ValueError as error:
                raise YoloEdgeError(f"{file}, line {number}: {error}.") from None
    return truths


def _parse(fields: list[str], head: Head, class_ids: dict[int, int]) -> Truth:
    count, joints = len(fields) - 1, head.extras // 3
    is_polygon = count >= 6 and count % 2 == 0 and head.task != "pose"
    fits = {
        "detect": count == 4 or is_polygon,
        "segment": is_polygon,
        "pose": count - 4 in (2 * joints, 3 * joints),
        "obb": count == 8,
    }
    if not fits[head.task]:
        raise ValueError(f"expected {_FORMS[head.task]}, not {len(fields)} value(s)")
    try:
        class_id, *numbers = map(float, fields)
    except ValueError:
        line = " ".join(fields[:6])
        raise ValueError(f"expected only numbers, with a decimal point, in {line!r}") from None
    if not (np.abs(numbers) < _ABSURD).all():  # even in a keypoint that is not labelled
        raise ValueError("expected finite numbers, as fractions of the image's size")
    if class_id not in class_ids:
        raise ValueError(f"class {fields[0]} is not among the ids 0 to {max(class_ids)}")

    points, keypoints = np.reshape(numbers if is_polygon else numbers[:4], (-1, 2)), None
    if head.task == "pose":
        keypoints = np.reshape(numbers[4:], (joints, -1))
        if keypoints.shape[1] == 2:  # without flags, a point that is not labelled is at 0 or below
            keypoints = np.column_stack([keypoints, (keypoints > 0).any(1)])
    placed = (
        points if keypoints is None else np.vstack([points, keypoints[keypoints[:, 2] > 0, :2]])
    )
    if not ((placed >= -_SLACK) & (placed <= 1 + _SLACK)).all():
        raise ValueError("coordinates must be fractions of the image's size, from 0 to 1")
    if is_polygon:
        return Truth(class_ids[int(class_id)], (*points.min(0), *points.max(0)), (points,))
    if (points[1] < 0).any():
        raise ValueError("the width and height must not be negative")
    box = (*(points[0] - points[1] / 2), *(points[0] + points[1] / 2))
    return Truth(class_ids[int(class_id)], box, keypoints=keypoints)
