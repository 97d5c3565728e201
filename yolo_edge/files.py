"""Reading users' text, and hashing files."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from yolo_edge.errors import YoloEdgeError

PASTED_SPACE = "\xa0"  # what copying from a web page leaves


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise YoloEdgeError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise YoloEdgeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_names(path: Path) -> list[str]:
    """Class names, one per line."""
    lines = read_text(path).replace(PASTED_SPACE, " ").splitlines()
    return [line.strip() for line in lines if line.strip()]


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def hashes_below(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): sha256_of(path) for path in files}


def files_outside(folder: Path, known: Collection[str]) -> list[str]:
    """The relative paths of a folder's files that are not among `known`."""
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted({path.relative_to(folder).as_posix() for path in files}.difference(known))
