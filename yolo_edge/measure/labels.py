"""A dataset's images with their labels: YOLO text, COCO JSON or class folders."""

from pathlib import Path
from typing import NamedTuple

from yolo_edge.errors import YoloEdgeError
from yolo_edge.frames import files_below
from yolo_edge.head import Head
from yolo_edge.measure.coco_labels import read_coco
from yolo_edge.measure.dataset import open_dataset
from yolo_edge.measure.truth import Truth, model_class_ids
from yolo_edge.measure.yolo_labels import label_file, read_label_file


class Labelled(NamedTuple):
    images: list[Path]
    truths: list[list[Truth]] | None  # per image, or None if there are no labels at all


def open_labelled(data: Path, head: Head, labels: Path | None = None) -> Labelled:
    """An image without a label file shows no objects; with `labels`, it is left out instead."""
    if head.task == "classify":
        return _class_folders(data, head)
    dataset = open_dataset(data)
    if labels is None:
        files = [label_file(image) for image in dataset.images]
        if not any(files):
            return Labelled(dataset.images, None)
        class_ids = model_class_ids(dataset.names, head.names)
        truths = [read_label_file(file, head, class_ids) if file else [] for file in files]
        return Labelled(dataset.images, truths)

    if labels.is_dir():
        by_stem = {file.stem: file for file in files_below(labels) if file.suffix == ".txt"}
        # The dataset's names belong to its own labels, which may be for another task.
        same = dataset.names is not None and len(dataset.names) == len(head.names)
        class_ids = model_class_ids(dataset.names if same else None, head.names)
        found = {
            image: read_label_file(by_stem[image.stem], head, class_ids)
            for image in dataset.images
            if image.stem in by_stem
        }
    else:
        found = read_coco(labels, dataset.images, head)
    if not found:
        raise YoloEdgeError(f"{labels} has labels for none of the images in {data}.")
    return Labelled(list(found), list(found.values()))


def _class_folders(data: Path, head: Head) -> Labelled:
    root = next((data / split for split in ("val", "test") if (data / split).is_dir()), data)
    images = open_dataset(root).images
    if not root.is_dir() or any(image.parent == root for image in images):
        return Labelled(images, None)
    folders = sorted(path.name for path in root.glob("[!.]*") if path.is_dir())
    class_ids = model_class_ids(dict(enumerate(folders)), head.names)
    of_folder = {folder: class_ids[index] for index, folder in enumerate(folders)}
    return Labelled(images, [[Truth(of_folder[i.relative_to(root).parts[0]])] for i in images])
