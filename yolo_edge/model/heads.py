"""Detection heads. They end at raw maps: decoding belongs to the runtime."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor, nn

from yolo_edge.model.blocks import Conv


class DecoupledHead(nn.Module):
    """Anchor-free: per level, one branch of class logits and one of distance bins (DFL)."""

    def __init__(self, scores: Sequence[nn.Module], boxes: Sequence[nn.Module]) -> None:
        super().__init__()
        self.scores, self.boxes = nn.ModuleList(scores), nn.ModuleList(boxes)

    @classmethod
    def new(cls, widths: Sequence[int], classes: int, bins: int = 16) -> DecoupledHead:
        def branches(hidden: int, outputs: int) -> list[nn.Module]:
            return [
                nn.Sequential(
                    Conv.new(width, hidden, 3),
                    Conv.new(hidden, hidden, 3),
                    nn.Conv2d(hidden, outputs, 1),
                )
                for width in widths
            ]

        return cls(
            branches(max(widths[0], min(classes, 100)), classes),
            branches(max(widths[0] // 4, 4 * bins, 16), 4 * bins),
        )

    def forward(self, *levels: Tensor) -> list[Tensor]:
        return [
            branch(level)
            for level, *branches in zip(levels, self.scores, self.boxes, strict=True)
            for branch in branches
        ]
