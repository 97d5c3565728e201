"""What each back end's module provides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from yolo_edge.backends.options import BuildOptions, Options
from yolo_edge.bundle import Bundle, Graph, Precision
from yolo_edge.cache import Entry
from yolo_edge.host.side_by_side import SideBySide
from yolo_edge.images import Image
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
    agreement: float  # with the reference model
    side_by_side: SideBySide | None = None  # where that gives more frames per second


@dataclass(frozen=True)
class Profile:
    """In milliseconds."""

    layers: dict[str, float]
    gpu_stages: dict[str, float] = field(default_factory=dict)


PROFILED_RUNS = 20


def agreement_of(graph: Graph, entry: Entry) -> float:
    """For INT8, export's figure is from more frames. Otherwise it is this device's own."""
    return graph.agreement if graph.precision == "int8" else float(entry.facts["agreement"])


def medians(samples: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {name: float(np.median(values)) for name, values in samples.items()}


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

    def profile(
        self, bundle: Bundle, precision: Precision, options: Options, frames: Sequence[Image]
    ) -> Profile: ...
