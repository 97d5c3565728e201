"""Reading users' text, and writing that leaves either the old output or the whole new one."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from yolo_edge.errors import YoloEdgeError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise YoloEdgeError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise YoloEdgeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_names(path: Path) -> list[str]:
    """Class names, one per line."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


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


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yield a path for a new file or folder, which replaces `destination` on success."""
    destination = destination.resolve()
    workshop = destination.with_name(f".{destination.name}.{uuid.uuid4().hex[:8]}.partial")
    new, old = workshop / destination.name, workshop / f"{destination.name}.old"
    try:
        workshop.mkdir(parents=True)
    except OSError as error:
        raise YoloEdgeError(f"Cannot write {destination}: {error.strerror}.") from error
    try:
        yield new
        if destination.is_dir() and new.is_dir():
            destination.rename(old)  # a rename cannot replace a folder that has contents
        os.replace(new, destination)
    finally:
        if old.exists() and not destination.exists():
            old.rename(destination)
        shutil.rmtree(workshop, ignore_errors=True)
