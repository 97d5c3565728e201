"""Find a dataset's images and class names: a folder, a list of paths, or a dataset YAML."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from yolo_edge.errors import YoloEdgeError
from yolo_edge.files import read_names, read_text
from yolo_edge.frames import find_images

YAML_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Dataset:
    images: list[Path]
    names: dict[int, str] | None  # by the labels' class id, where the dataset says


def open_dataset(path: Path) -> Dataset:
    if path.suffix.lower() in YAML_SUFFIXES and not path.is_dir():
        return read_dataset_yaml(path, splits=("val", "test", "train"))
    images = image_paths(path / "images" if (path / "images").is_dir() else path)
    folder = path.absolute().parent if path.name == "images" else path
    for candidate in (folder / "names.txt", folder / "classes.txt"):
        if candidate.is_file():
            return Dataset(images, dict(enumerate(read_names(candidate))))
    return Dataset(images, None)


def image_paths(path: Path) -> list[Path]:
    """A folder's images, the paths that a .txt file lists, or the one image."""
    if path.is_dir():
        return find_images(path)
    if not path.exists():
        raise YoloEdgeError(f"{path}: no such file or folder.")
    if path.suffix.lower() != ".txt":
        return [path]
    images = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if name := line.strip():
            images.append(_locate(name, [path.parent, Path()], f"{path}, line {number}"))
    if not images:
        raise YoloEdgeError(f"{path} lists no images.")
    return images


def read_dataset_yaml(path: Path, splits: Sequence[str]) -> Dataset:
    """The first of `splits` that the file has."""
    try:
        # Every value stays text, so that classes called "no" or "007" keep their names.
        document = yaml.load(read_text(path).expandtabs(4), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise YoloEdgeError(f"{path}, line {line}: not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise YoloEdgeError(f"{path} is not valid YAML: {error}") from error
    document = document if isinstance(document, dict) else {}
    split = next((name for name in splits if document.get(name) not in (None, "", "null")), None)
    if split is None:
        raise YoloEdgeError(f"{path} names no images: expected a `{splits[0]}:` entry.")

    root = Path(str(document.get("path", ""))).expanduser()
    # The YAML often sits inside the folder that its `path` names, or was moved along with it.
    inside = root.name in ("", path.resolve().parent.name)
    bases = [path.parent / root, root, *([path.parent] if inside else [])]
    entries = document[split] if isinstance(document[split], list) else [document[split]]
    places = [_locate(str(entry), bases, f"{path}, `{split}`") for entry in entries]
    images = [image for place in places for image in image_paths(place)]
    return Dataset(images, _names(document.get("names"), path))


def _locate(entry: str, bases: Sequence[Path], where: str) -> Path:
    name = Path(entry.replace("\\", "/")).expanduser()
    candidates = [base / name for base in bases]
    if name.parts[:1] == ("..",):  # Roboflow writes ../valid/images for a folder beside the YAML
        candidates.append(bases[0].joinpath(*name.parts[1:]))
    for candidate in candidates:
        if candidate.exists():
            return candidate
    raise YoloEdgeError(f"{where}: {candidates[0]} does not exist.")


def _names(names: Any, path: Path) -> dict[int, str] | None:
    if not names:
        return None
    if isinstance(names, list):
        return dict(enumerate(map(str, names)))
    if isinstance(names, dict) and all(key.isdecimal() for key in names):
        return {int(key): str(name) for key, name in names.items()}
    raise YoloEdgeError(f"{path}: `names` must be a list, or a map from class id to name.")
