"""The store of compiled artefacts: one folder per key, written whole and verified before use."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import platformdirs

from yolo_edge.errors import YoloEdgeError
from yolo_edge.files import hashes_below
from yolo_edge.staging import staged
from yolo_edge.version import __version__

Key = dict[str, Any]  # everything that affects the artefact, as JSON values
Facts = dict[str, Any]  # what making it showed, as JSON values

RECORD = "entry.json"


class _Record(msgspec.Struct):
    key: Key
    facts: Facts
    files: dict[str, str]


@dataclass(frozen=True)
class Entry:
    folder: Path
    key: Key
    facts: Facts
    files: dict[str, str]

    def is_intact(self) -> bool:
        found = hashes_below(self.folder)
        return found.keys() - {RECORD} == self.files.keys() and self.files.items() <= found.items()


def root() -> Path:
    """Where new entries go."""
    return _roots()[-1]


def _roots() -> list[Path]:
    """The user's cache folder; and if that is read-only, as on many robots, a temporary one too."""
    if named := os.environ.get("YOLO_EDGE_CACHE"):
        return [Path(named)]
    usual = Path(platformdirs.user_cache_dir("yolo_edge"))
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
    if os.name != "posix" or os.access(usual, os.W_OK):
        return [usual]
    import tempfile

    spare = Path(tempfile.gettempdir(), f"yolo_edge-{os.getuid()}")
    spare.mkdir(0o700, exist_ok=True)
    status = spare.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:  # we load code from it
        raise YoloEdgeError(
            f"{usual} is read-only, and {spare} is not yours alone. "
            "Set YOLO_EDGE_CACHE to a writable folder."
        )
    return [usual, spare]


def digest_of(key: Key) -> str:
    return hashlib.sha256(msgspec.json.encode(key, order="sorted")).hexdigest()[:20]


def entries(shelf: str) -> list[Entry]:
    """What a shelf holds, not yet verified."""
    folders = {
        path.name: path for base in _roots() for path in sorted((base / shelf).glob("[!.]*"))
    }
    return [entry for entry in map(_read, folders.values()) if entry]


def obtain(shelf: str, key: Key, make: Callable[[Path], Facts]) -> Entry:
    """Return the key's entry, first calling `make(folder)` if it is missing or damaged."""
    key = {**key, "yolo_edge": __version__}
    for base in _roots():
        folder = base / shelf / digest_of(key)
        if (entry := _read(folder)) and entry.is_intact():
            return entry
    with lock(folder):
        entry = _read(folder)  # another process may have made it while we waited
        if entry and entry.is_intact():
            return entry
        with staged(folder) as new:
            new.mkdir()
            facts = make(new)
            record = _Record(key, facts, hashes_below(new))
            (new / RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(record)))
    return Entry(folder, key, facts, record.files)


def trim(shelf: str, most_bytes: int) -> None:
    """Drop the oldest entries of a shelf whose contents are quick to make again."""
    with suppress(OSError):  # another process may be trimming it too
        folders = sorted((root() / shelf).glob("[!.]*"), key=os.path.getmtime, reverse=True)
        sizes = accumulate(sum(map(os.path.getsize, folder.iterdir())) for folder in folders)
        for folder, total in list(zip(folders, sizes, strict=True))[1:]:
            if total > most_bytes:
                shutil.rmtree(folder)


def lock(path: Path) -> Any:
    """Take the lock on a cache path, across threads and processes, for a `with` block."""
    import filelock  # brings asyncio, which a warm start need not pay for

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(path.with_name(f".{path.name}.lock")).acquire()
    except OSError as error:
        raise YoloEdgeError(
            f"Cannot write the cache at {root()}: {error.strerror}. "
            "Set YOLO_EDGE_CACHE to a writable folder."
        ) from error


def _read(folder: Path) -> Entry | None:
    try:
        record = msgspec.json.decode((folder / RECORD).read_bytes(), type=_Record)
    except (OSError, ValueError):
        return None
    return Entry(folder, record.key, record.facts, record.files)
