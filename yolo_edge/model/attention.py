"""The partial self-attention of YOLOv10, 11 and 26."""

from torch import Tensor, nn


class Attention(nn.Module):
    """Multi-head attention among a map's cells. A depthwise convolution supplies the positions."""

    def __init__(
        self,
        qkv: nn.Module,
        position: nn.Module,
        project: nn.Module,
        heads: int,
        widths: tuple[int, int],  # of one head's keys and values
        scale: float,
    ) -> None:
        super().__init__()
        self.qkv, self.position, self.project = qkv, position, project
        self.heads, self.widths, self.scale = heads, [widths[0], widths[0], widths[1]], scale

    def forward(self, x: Tensor) -> Tensor:
        per_head = self.qkv(x).reshape(x.shape[0], self.heads, sum(self.widths), -1)
        queries, keys, values = per_head.split(self.widths, 2)
        # Scaled before the product, which could otherwise overflow FP16.
        weights = ((queries * self.scale).transpose(2, 3) @ keys).softmax(3)
        attended = (values @ weights.transpose(2, 3)).reshape_as(x)
        projected: Tensor = self.project(attended + self.position(values.reshape_as(x)))
        return projected
