"""What each back end's module provides."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from yolo_edge.backends.options import BuildOptions, Options
from yolo_edge.bundle import Bundle, Precision
from yolo_edge.cache import Entry
from yolo_edge.pipeline import Pipeline
from yolo_edge.progress import Progress


@dataclass(frozen=True)
class Compiled:
    entry: Entry
    files: tuple[Path, ...]  # what `compile -o` copies out

    @property
    def executes(self) -> str:
        """The arithmetic and the device, such as "bf16 on AMD EPYC"."""
        return str(self.entry.facts["executes"])

    @property
    def agreement(self) -> float:
        """With the reference model, on the self-test frames."""
        return float(self.entry.facts["agreement"])


@dataclass(frozen=True)
class Loaded:
    pipeline: Pipeline
    executes: str


class Backend(Protocol):
    """Each function raises `UnavailableError`, with the reason, for what cannot run here."""

    PRECISIONS: tuple[Precision, ...]  # fastest first

    def describe(self, device: str | None) -> str: ...

    def compile(
        self,
        bundle: Bundle,
        precision: Precision,
        options: Options,
        build: BuildOptions,
        progress: Progress,
    ) -> Compiled: ...

    def load(self, bundle: Bundle, precision: Precision, options: Options) -> Loaded: ...
