"""A training set on disk: its labels, checked at once, and its pictures, kept in memory if few."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2

from yolo_edge.errors import YoloEdgeError
from yolo_edge.head import Head, Task
from yolo_edge.images import Image, find_images, read_image
from yolo_edge.measure.dataset import YAML_SUFFIXES, Dataset, read_dataset_yaml
from yolo_edge.measure.labels import (
    class_folder_names,
    held_out_folder,
    in_class_folders,
    label_files_of,
)
from yolo_edge.measure.truth import Truth
from yolo_edge.progress import Progress, tracked

_MEMORY = 2 << 30  # bytes of decoded pictures that a split keeps


@dataclass(frozen=True)
class Description:
    """What a model has to know before the labels can be read."""

    path: Path
    names: tuple[str, ...]
    splits: tuple[Dataset, Dataset] | None  # None for class folders

    @property
    def joints(self) -> int | None:
        return self.splits[0].joints if self.splits else None

    @property
    def mirrored(self) -> tuple[int, ...] | None:
        return self.splits[0].mirrored if self.splits else None


def describe(data: Path, task: Task) -> Description:
    if task == "classify":
        if not (data / "train").is_dir() or held_out_folder(data) == data:
            raise YoloEdgeError(
                f"{data} is not a classification set: expected train/ and val/ in it, each with a "
                "folder per class."
            )
        classes = class_folder_names(data / "train")
        for name in classes:
            find_images(data / "train" / name)  # as for the `labels` of a detector's set, it raises
        if len(classes) < 2:
            raise YoloEdgeError(f"{data / 'train'} needs a folder for each of two or more classes.")
        return Description(data, tuple(classes), None)
    if data.is_dir() and len(found := [p for s in YAML_SUFFIXES for p in data.glob(f"*{s}")]) == 1:
        data = found[0]
    if data.is_dir():
        raise YoloEdgeError(f"{data} is a folder. Give its YAML, with `train`, `val` and `names`.")
    splits = read_dataset_yaml(data, ["train"]), read_dataset_yaml(data, ["val", "test"])
    names = splits[0].names
    if names is None:
        raise YoloEdgeError(f"{data} has no `names`: list the classes there.")
    if task == "pose" and splits[0].joints is None:
        raise YoloEdgeError(f"{data} has no `kpt_shape`: state it, such as [17, 3].")
    return Description(data, tuple(names[key] for key in sorted(names)), splits)


class Split:
    """Pictures no larger than the network needs, with their labels."""

    def __init__(
        self, paths: Sequence[Path], truths: Sequence[list[Truth]], imgsz: int, head: Head
    ) -> None:
        self.paths, self.truths, self.imgsz, self.head = paths, truths, imgsz, head
        self._kept: list[Image] = []

    def __len__(self) -> int:
        return len(self.paths)

    def picture(self, index: int) -> Image:
        return self._kept[index] if index < len(self._kept) else self._read(self.paths[index])

    def read_through(self, task: str, progress: Progress) -> None:
        """So that a damaged picture stops the run now, and not hours into it."""
        room = _MEMORY
        with ThreadPoolExecutor() as pool:
            for start in tracked(range(0, len(self), 64), task, progress):
                for picture in pool.map(self._read, self.paths[start : start + 64]):
                    if (room := room - picture.nbytes) >= 0:
                        self._kept.append(picture)

    def _read(self, path: Path) -> Image:
        picture = read_image(path)
        cropped = self.head.resize == "crop"
        scale = self.imgsz / (min if cropped else max)(picture.shape[:2])
        if scale >= 1:
            return picture
        size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
        # The runtime's own kind of resize, so that the model meets the same aliasing there.
        return cv2.resize(
            picture, size, interpolation=cv2.INTER_AREA if cropped else cv2.INTER_LINEAR
        )


def open_splits(description: Description, head: Head, imgsz: int) -> tuple[Split, Split]:
    data = description.path
    if description.splits:
        labelled = [label_files_of(split, head) for split in description.splits]
    else:
        labelled = [
            in_class_folders(root, head) for root in (data / "train", held_out_folder(data))
        ]
    splits = []
    for name, (paths, truths) in zip(("train", "val"), labelled, strict=True):
        if not truths or not any(truths):
            raise YoloEdgeError(
                f"The {name} images of {data} have no labels. Expected "
                + (
                    "a folder per class."
                    if head.task == "classify"
                    else "a .txt file for each, "
                    f"in a `labels` folder that mirrors `images`, or beside {paths[0]}."
                )
            )
        splits.append(Split(paths, truths, imgsz, head))
    return splits[0], splits[1]
