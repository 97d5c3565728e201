"""What a graph takes and emits, whichever family it came from."""

from dataclasses import dataclass
from typing import Literal

Task = Literal["detect", "segment", "pose", "obb", "classify"]
Resize = Literal["letterbox", "stretch", "crop"]

PROTOTYPES = "prototypes"


@dataclass(frozen=True)
class Head:
    """Per level, a map of class scores, and a map of 4 x `bins` box distances and then `extras`.

    Distances run from the cell's centre to the left, top, right and bottom edges, in strides. With
    more than one bin, each is the mean of a softmax over its bins. Each anchor of an anchor-based
    model is a level of its own. The extras are, for

    - segment: the coefficients of one more map, the prototypes;
    - pose: per keypoint, x and y from the cell's centre in strides, and a visibility logit;
    - obb: the angle in radians by which the box is turned about the cell's centre.

    A classifier has one map, of 1 x 1 scores.
    """

    names: tuple[str, ...]
    strides: tuple[int, ...]
    bins: int
    task: Task = "detect"
    extras: int = 0
    logits: bool = True  # else the scores are probabilities
    nms: bool = True  # else it was trained to give one box per object
    iou: float = 0.7  # the NMS threshold that its family is used with
    resize: Resize = "letterbox"
    padding: int = 114  # the letterbox's grey
    fixed_shape: tuple[int, int] | None = None  # the only input, if it has fully connected layers

    def __post_init__(self) -> None:
        if not self.names or min(self.strides, default=0) < 1 or self.bins < 1:
            raise ValueError("a head needs class names, positive strides and at least one bin")

    @property
    def alignment(self) -> int:
        """The network input's height and width are multiples of this."""
        return max(self.strides)

    @property
    def map_count(self) -> int:
        return 0 if self.task == "classify" else 2 * len(self.strides)

    @property
    def map_names(self) -> list[str]:
        """The outputs that NMS reads."""
        levels = range(self.map_count // 2)
        return [f"{kind}_{level}" for level in levels for kind in ("scores", "boxes")]

    @property
    def whole_output(self) -> str | None:
        """The last output, if it belongs to the whole frame and not to cells."""
        return {"segment": PROTOTYPES, "classify": "scores"}.get(self.task)

    @property
    def output_names(self) -> list[str]:
        return self.map_names + ([self.whole_output] if self.whole_output else [])

    def cell_count(self, shape: tuple[int, int]) -> int:
        return sum((shape[0] // stride) * (shape[1] // stride) for stride in self.strides)
