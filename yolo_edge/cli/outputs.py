"""Files that commands write. None replaces a file that we did not write, unless forced."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yolo_edge.errors import YoloEdgeError
from yolo_edge.files import sha256_of
from yolo_edge.staging import staged
from yolo_edge.version import __version__

_LEDGER = ".yolo-edge-outputs"  # in an output folder: the hash of each file that we wrote there


def stamped(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Our JSON opens with this key, which is how we know it again."""
    return {"yolo_edge": __version__, **fields}


def check_json_output(path: Path | None, force: bool) -> None:
    check_output(path, "--json", '{"yolo_edge":', force)


def check_output(path: Path | None, option: str, our_opening: str, force: bool) -> None:
    if path is None or not path.exists():
        return
    if not path.is_file():
        raise YoloEdgeError(f"{option} {path}: that is not a regular file. Name a file to write.")
    with path.open("rb") as file:
        opening = b"".join(file.read(64).split())
    if opening and not opening.startswith(our_opening.replace(" ", "").encode()) and not force:
        raise _not_ours(path)


def write_report(path: Path | None, fields: Mapping[str, Any]) -> None:
    if path is not None:
        with staged(path) as new:
            new.write_text(json.dumps(stamped(fields), indent=2) + "\n")


class OutputFolder:
    def __init__(self, folder: Path, force: bool) -> None:
        self.folder, self._force, self._ledger = folder, force, folder / _LEDGER
        if folder.exists() and not folder.is_dir():
            raise YoloEdgeError(f"{folder} is a file, and a folder is needed. Choose another path.")
        self._ours = set(self._ledger.read_bytes().split()) if self._ledger.exists() else set()

    def check(self, names: Sequence[Path]) -> None:
        for path in (self.folder / name for name in names):
            if path.exists() and not self._force and sha256_of(path).encode() not in self._ours:
                raise _not_ours(path)

    @contextmanager
    def new_file(self, name: Path, lasting: bool = True) -> Iterator[Path]:
        with staged(self.folder / name, lasting) as new:
            yield new
            if (digest := sha256_of(new).encode()) not in self._ours:
                with self._ledger.open("ab") as ledger:
                    ledger.write(digest + b"\n")


def _not_ours(path: Path) -> YoloEdgeError:
    return YoloEdgeError(
        f"{path} exists and yolo-edge did not write it. Choose another path, or add --force."
    )
