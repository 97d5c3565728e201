"""A dataset's images with their labels: YOLO text, COCO JSON or class folders."""

from pathlib import Path
from typing import NamedTuple

from yolo_edge.errors import YoloEdgeError
from yolo_edge.head import Head
from yolo_edge.images import files_below
from yolo_edge.measure.coco_labels import read_coco
from yolo_edge.measure.dataset import Dataset, open_dataset
from yolo_edge.measure.truth import Truth, model_class_ids
from yolo_edge.measure.yolo_labels import label_file, read_label_file


class Labelled(NamedTuple):
    images: list[Path]
    truths: list[list[Truth]] | None  # per image, or None if there are no labels at all


def open_labelled(data: Path, head: Head, labels: Path | None = None) -> Labelled:
    """An image without a label file shows no objects; with `labels`, it is left out instead."""
    if head.task == "classify":
        return in_class_folders(held_out_folder(data), head)
    dataset = open_dataset(data)
    if labels is None:
        return label_files_of(dataset, head)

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


def label_files_of(dataset: Dataset, head: Head) -> Labelled:
    files = [label_file(image) for image in dataset.images]
    if not any(files):
        return Labelled(dataset.images, None)
    class_ids = model_class_ids(dataset.names, head.names)
    truths = [read_label_file(file, head, class_ids) if file else [] for file in files]
    return Labelled(dataset.images, truths)


def held_out_folder(data: Path) -> Path:
    """Of a classification set, or the set itself if it is not split."""
    return next((data / name for name in ("val", "valid", "test") if (data / name).is_dir()), data)


def class_folder_names(root: Path) -> list[str]:
    return sorted(path.name for path in root.glob("[!.]*") if path.is_dir())


def in_class_folders(root: Path, head: Head) -> Labelled:
    images = open_dataset(root).images
    if not root.is_dir() or any(image.parent == root for image in images):
        return Labelled(images, None)
    folders = class_folder_names(root)
    class_ids = model_class_ids(dict(enumerate(folders)), head.names)
    of_folder = {folder: class_ids[index] for index, folder in enumerate(folders)}
    return Labelled(images, [[Truth(of_folder[i.relative_to(root).parts[0]])] for i in images])
