"""The store of compiled artefacts: one folder per key, written whole and verified before use."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import platformdirs

from yolo_edge.errors import YoloEdgeError
from yolo_edge.files import hashes_below, staged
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
        return all(found.get(name) == digest for name, digest in self.files.items())


def root() -> Path:
    return Path(os.environ.get("YOLO_EDGE_CACHE") or platformdirs.user_cache_dir("yolo_edge"))


def digest_of(key: Key) -> str:
    return hashlib.sha256(msgspec.json.encode(key, order="sorted")).hexdigest()[:20]


def entries(shelf: str) -> list[Entry]:
    """What a shelf holds, not yet verified."""
    found = (_read(folder) for folder in sorted((root() / shelf).glob("[!.]*")))
    return [entry for entry in found if entry]


def obtain(shelf: str, key: Key, make: Callable[[Path], Facts]) -> Entry:
    """Return the key's entry, first calling `make(folder)` if it is missing or damaged."""
    key = {**key, "yolo_edge": __version__}
    folder = root() / shelf / digest_of(key)
    entry = _read(folder)
    if entry and entry.is_intact():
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
