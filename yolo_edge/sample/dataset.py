"""Write scenes as a dataset in YOLO's layout."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import yaml
from numpy.typing import NDArray

from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import Shape
from yolo_edge.head import Task
from yolo_edge.images import encode_image
from yolo_edge.progress import Progress, silent, tracked
from yolo_edge.sample.props import NAMES
from yolo_edge.sample.scenes import KEYPOINTS, MIRRORED_KEYPOINTS, Placed, scene
from yolo_edge.staging import staged

YAML = "data.yaml"
SHAPE = (192, 256)

_SPLITS = ("train", "val", "test")
_FINER = 4  # outlines are traced on a mask this much larger, to follow the pixels' edges


def write_dataset(
    folder: Path,
    task: Task = "detect",
    counts: tuple[int, int, int] = (2000, 200, 200),
    shape: Shape = SHAPE,
    seed: int = 0,
    progress: Progress = silent,
) -> Path:
    """Return what `train` takes as its data. `counts` are for train, val and test."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise YoloEdgeError(f"{folder} exists and is not empty. Choose another path.")
    with staged(folder) as root:
        root.mkdir()
        for number, (split, count) in enumerate(zip(_SPLITS, counts, strict=True)):
            for index in tracked(range(count), f"Drawing the {split} scenes", progress):
                only = index % len(NAMES) if task == "classify" else None
                picture, placed = scene((seed, number, index), shape, only)
                place = "images" if only is None else NAMES[only]
                _write(root / split / place / f"{index:05}.jpg", encode_image(picture, ".jpg"))
                if only is None:
                    lines = "".join(_line(item, task, shape) for item in placed)
                    _write(root / split / "labels" / f"{index:05}.txt", lines.encode())
        if task == "classify":
            return folder
        used = [split for split, count in zip(_SPLITS, counts, strict=True) if count]
        document: dict[str, object] = {split: f"{split}/images" for split in used}
        if task == "pose":
            document |= {"kpt_shape": [len(KEYPOINTS), 3], "flip_idx": list(MIRRORED_KEYPOINTS)}
        text = yaml.safe_dump(document | {"names": list(NAMES)}, sort_keys=False)
        _write(root / YAML, text.encode())
    return folder / YAML


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _line(item: Placed, task: Task, shape: Shape) -> str:
    numbers = _LABELS[task](item, np.array(shape[::-1]))
    return " ".join([str(item.class_id), *(f"{number:.5g}" for number in numbers.flat)]) + "\n"


def _box(item: Placed, size: NDArray[np.int64]) -> NDArray[np.float64]:
    corner, extent = np.reshape(cv2.boundingRect(item.visible.view(np.uint8)), (2, 2)) / size
    return np.concatenate([corner + extent / 2, extent])


def _outline(item: Placed, size: NDArray[np.int64]) -> NDArray[np.float64]:
    """Of its largest visible part: a line holds one polygon."""
    finer = item.visible.view(np.uint8).repeat(_FINER, 0).repeat(_FINER, 1)
    parts, _ = cv2.findContours(finer, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(parts, key=cv2.contourArea)
    smooth = cv2.approxPolyDP(largest, 0.7 * _FINER, True)
    points = (smooth if len(smooth) > 2 else largest)[:, 0]
    outline: NDArray[np.float64] = (points + 0.5) / _FINER / size
    return outline


def _pose(item: Placed, size: NDArray[np.int64]) -> NDArray[np.float64]:
    points = item.keypoints / size
    inside = ((points >= 0) & (points <= 1)).all(1, keepdims=True)
    return np.concatenate([_box(item, size), np.hstack([points * inside, 2 * inside]).ravel()])


_LABELS: dict[str, Callable[[Placed, NDArray[np.int64]], NDArray[np.float64]]] = {
    "detect": _box,
    "segment": _outline,
    "pose": _pose,
    "obb": lambda item, size: item.corners / size,
}
