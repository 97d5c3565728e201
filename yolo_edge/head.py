"""What every graph emits, whichever family it came from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Head:
    """Per level, a map of class logits and a map of 4 x `bins` box distances.

    Distances run from the cell's centre to the left, top, right and bottom edges, in strides.
    With more than one bin, each is the mean of a softmax over its bins.
    """

    names: tuple[str, ...]
    strides: tuple[int, ...]
    bins: int

    def __post_init__(self) -> None:
        if not self.names or min(self.strides, default=0) < 1 or self.bins < 1:
            raise ValueError("a head needs class names, positive strides and at least one bin")

    @property
    def alignment(self) -> int:
        """The network input's height and width are multiples of this."""
        return max(self.strides)

    @property
    def output_names(self) -> list[str]:
        levels = range(len(self.strides))
        return [f"{kind}_{level}" for level in levels for kind in ("scores", "boxes")]

    def cell_count(self, shape: tuple[int, int]) -> int:
        return sum((shape[0] // stride) * (shape[1] // stride) for stride in self.strides)
