"""Find a dataset's images and class names: a folder, a list of paths, or a dataset YAML."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from yolo_edge import limits
from yolo_edge.errors import YoloEdgeError
from yolo_edge.files import PASTED_SPACE, read_names, read_text
from yolo_edge.images import image_paths, locate

YAML_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Dataset:
    images: list[Path]
    names: dict[int, str] | None  # by the labels' class id, where the dataset says
    joints: int | None = None  # keypoints per object
    mirrored: tuple[int, ...] | None = None  # which keypoint each becomes in a mirror image


def open_dataset(path: Path) -> Dataset:
    if path.suffix.lower() in YAML_SUFFIXES and not path.is_dir():
        return read_dataset_yaml(path, splits=("val", "test", "train"))
    images = image_paths(path / "images" if (path / "images").is_dir() else path)
    folder = path.absolute().parent if path.name == "images" else path
    for candidate in (folder / "names.txt", folder / "classes.txt"):
        if candidate.is_file():
            return Dataset(images, dict(enumerate(read_names(candidate))))
    return Dataset(images, None)


def read_dataset_yaml(path: Path, splits: Sequence[str]) -> Dataset:
    """The first of `splits` that the file has."""
    limits.check_size(path, limits.YAML_BYTES)
    try:
        # Every value stays text, so that classes called "no" or "007" keep their names.
        document = yaml.load(
            read_text(path).replace(PASTED_SPACE, " ").expandtabs(4), yaml.BaseLoader
        )
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise YoloEdgeError(f"{path}, line {line}: not valid YAML: {error.problem}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise YoloEdgeError(f"{path} is not valid YAML: {error}") from error
    document = document if isinstance(document, dict) else {}
    split = next((name for name in splits if document.get(name) not in (None, "", "null")), None)
    if split is None:
        raise YoloEdgeError(f"{path} names no images: expected a `{splits[0]}:` entry.")

    root = Path(_text(document.get("path", ""), "path", path)).expanduser()
    # The YAML often sits inside the folder that its `path` names, or was moved along with it.
    inside = root.name in ("", path.resolve().parent.name)
    bases = [path.parent / root, root, *([path.parent] if inside else [])]
    entries = document[split] if isinstance(document[split], list) else [document[split]]
    places = [locate(_text(entry, split, path), bases, f"{path}, `{split}`") for entry in entries]
    images = [image for place in places for image in image_paths(place)]
    shape, mirrored = (_numbers(document, key, path) for key in ("kpt_shape", "flip_idx"))
    joints = shape[0] if shape else None
    if joints and joints > limits.KEYPOINTS:
        raise YoloEdgeError(
            f"{path}: `kpt_shape` is over the limit of {limits.KEYPOINTS} keypoints."
        )
    if joints and mirrored and sorted(mirrored) != list(range(joints)):
        raise YoloEdgeError(f"{path}: `flip_idx` must hold each of 0 to {joints - 1} once.")
    return Dataset(images, _names(document.get("names"), path), joints or None, mirrored)


def _text(value: Any, key: str, path: Path) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise YoloEdgeError(f"{path}: `{key}` holds a list or a map where text should be.")
    return value


def _numbers(document: dict[str, Any], key: str, path: Path) -> tuple[int, ...] | None:
    listed = document.get(key)
    if not listed:
        return None
    if not isinstance(listed, list) or not all(
        _text(item, key, path).isdecimal() for item in listed
    ):
        raise YoloEdgeError(f"{path}: `{key}` must be a list of whole numbers, such as [17, 3].")
    return tuple(map(int, listed))


def _names(names: Any, path: Path) -> dict[int, str] | None:
    if not names:
        return None
    if "" in (names.values() if isinstance(names, dict) else list(names)):
        raise YoloEdgeError(f"{path}: one of the `names` is empty.")
    if isinstance(names, list):
        return {key: _text(name, "names", path) for key, name in enumerate(names)}
    if isinstance(names, dict) and all(key.isdecimal() for key in names):
        return {int(key): _text(name, "names", path) for key, name in names.items()}
    raise YoloEdgeError(f"{path}: `names` must be a list, or a map from class id to name.")
