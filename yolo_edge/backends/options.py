"""What a caller can ask of a back end."""

from dataclasses import dataclass
from pathlib import Path

from yolo_edge.errors import UnavailableError
from yolo_edge.geometry import InputSize, Shape


@dataclass(frozen=True)
class Options:
    imgsz: InputSize
    device: str | None = None
    threads: int | None = None


@dataclass(frozen=True)
class BuildOptions:
    """What only `compile` chooses."""

    shape: Shape | None = None  # the network input to build for
    batch: int = 1
    timing_cache: Path | None = None  # made elsewhere, to start from
    nms_in_engine: bool = True

    def refuse_tensorrt_options(self, backend: str) -> None:
        if self != BuildOptions(self.shape):
            raise UnavailableError(
                f"--batch, --timing-cache and --nms-after-engine apply to TensorRT, not {backend}."
            )
