"""Writing that leaves either the old output or the whole new one, whenever it is killed."""

import ctypes
import errno
import glob
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from yolo_edge.errors import YoloEdgeError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOCK = ".lock"  # in a workshop, held for as long as its writer lives
_HERE, _EXCHANGE = -100, 2  # AT_FDCWD, RENAME_EXCHANGE


@contextmanager
def staged(destination: Path, lasting: bool = True) -> Iterator[Path]:
    """Yield a path for a new file or folder, which replaces `destination` on success.

    A `lasting` one also survives a power cut, and clears away what killed writers left. That takes
    too long for each of many small files.
    """
    destination = destination.resolve()
    workshop = destination.with_name(f".{destination.name[:50]}.{uuid.uuid4().hex[:8]}.partial")
    new, begun = workshop / destination.name, False
    try:
        with ExitStack() as stack:
            workshop.mkdir(parents=True)
            stack.callback(shutil.rmtree, workshop, ignore_errors=True)
            if lasting:
                stack.enter_context(_claimed(workshop, destination))
            begun = True
            yield new
            begun = False
            if lasting:
                _flush(new)
            _replace(destination, new)
    except OSError as error:
        if begun and error.errno not in _NO_ROOM:
            raise  # the caller's own, about some other file
        raise YoloEdgeError(f"Cannot write {destination}: {error.strerror}.") from error


@contextmanager
def _claimed(workshop: Path, destination: Path) -> Iterator[None]:
    import filelock  # brings asyncio, which a program that only reads need not pay for

    for other in workshop.parent.glob(f".{glob.escape(destination.name[:50])}.????????.partial"):
        with suppress(OSError):
            # A new and empty one may belong to a writer that is about to take its lock.
            if (other / destination.name).exists() or time.time() - other.stat().st_mtime > 60:
                with filelock.FileLock(other / _LOCK, timeout=0):
                    shutil.rmtree(other, ignore_errors=True)
    with filelock.FileLock(workshop / _LOCK):
        yield


def _flush(new: Path) -> None:
    for path in filter(Path.is_file, [new, *(new.rglob("*") if new.is_dir() else ())]):
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def _replace(destination: Path, new: Path) -> None:
    if not (destination.is_dir() and new.is_dir()):
        os.replace(new, destination)
    elif not _exchanged(destination, new):  # a plain rename cannot replace a folder with contents
        old = new.with_name(f"{new.name}.old")
        try:
            destination.rename(old)
            new.rename(destination)
        finally:
            if not destination.exists():
                old.rename(destination)


def _exchanged(first: Path, second: Path) -> bool:
    """In one step, which Linux can do on its local file systems."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    return bool(rename and not rename(_HERE, bytes(first), _HERE, bytes(second), _EXCHANGE))
