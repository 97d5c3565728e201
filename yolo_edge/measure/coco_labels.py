"""COCO JSON annotations."""

from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec
import numpy as np

from yolo_edge.errors import YoloEdgeError
from yolo_edge.files import read_text
from yolo_edge.head import Head
from yolo_edge.measure.truth import Truth, model_class_ids


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: float
    height: float


class _Category(msgspec.Struct):
    id: int
    name: str


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: int | bool = 0
    segmentation: list[list[float]] | dict[str, Any] | None = None
    keypoints: list[float] | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_coco(path: Path, images: list[Path], head: Head) -> dict[Path, list[Truth]]:
    """For those of `images` that the file lists."""
    try:
        coco = msgspec.json.decode(read_text(path), type=_File)
    except ValueError as error:
        raise YoloEdgeError(f"{path} is not a COCO annotation file: {error}.") from error
    names = {category.id: category.name for category in coco.categories}
    used = {annotation.category_id for annotation in coco.annotations}
    if len(names) != len(head.names):  # tools add parent categories that nothing is labelled with
        names = {key: name for key, name in names.items() if key in used}
    class_ids = model_class_ids(names, head.names)

    by_name: dict[str, list[Path]] = {}
    for image in images:
        by_name.setdefault(image.name, []).append(image)
    listed = {}
    for entry in coco.images:
        parts = PureWindowsPath(entry.file_name).parts  # which takes either kind of slash
        matches = by_name.get(parts[-1], [])
        if len(matches) > 1:
            matches = [match for match in matches if match.parts[-len(parts) :] == parts]
        if len(matches) > 1:
            raise YoloEdgeError(f"{path}: {entry.file_name} could be {matches[0]} or {matches[1]}.")
        if matches:
            listed[entry.id] = matches[0], np.array([entry.width, entry.height])

    truths: dict[Path, list[Truth]] = {image: [] for image, _ in listed.values()}
    for index, annotation in enumerate(coco.annotations):
        if annotation.image_id in listed:
            image, size = listed[annotation.image_id]
            try:
                truths[image].append(_truth(annotation, size, head, class_ids))
            except (KeyError, ValueError) as error:
                raise YoloEdgeError(
                    f"{path}: annotation {index} lacks a known category, or what a {head.task} "
                    f"model is scored on ({error})."
                ) from error
    return truths


def _truth(given: _Annotation, size: Any, head: Head, class_ids: dict[int, int]) -> Truth:
    corner, extent = np.reshape(given.bbox, (2, 2)) / size
    shape, keypoints = given.segmentation, None
    if head.task in ("segment", "obb") and not shape:
        raise ValueError("no segmentation")
    if head.task == "pose":
        keypoints = np.reshape(given.keypoints or [], (head.extras // 3, 3)) / [*size, 1]
    outlines = shape if isinstance(shape, list) else []
    return Truth(
        class_ids[given.category_id],
        (*corner, *(corner + extent)),
        tuple(np.reshape(outline, (-1, 2)) / size for outline in outlines if len(outline) >= 6),
        shape if isinstance(shape, dict) else None,
        keypoints,
        given.area,
        bool(given.iscrowd),
    )
