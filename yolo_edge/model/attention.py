"""The partial self-attention of YOLOv10, 11 and 26."""

from torch import Tensor, nn

from yolo_edge.model.blocks import Conv, HalfBypass, Residual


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
        self.heads, self.widths, self.scale = heads, widths, scale

    def forward(self, x: Tensor) -> Tensor:
        widths = [self.widths[0], *self.widths]
        per_head = self.qkv(x).reshape(x.shape[0], self.heads, sum(widths), -1)
        queries, keys, values = per_head.split(widths, 2)
        # Scaled before the product, which could otherwise overflow FP16.
        weights = ((queries * self.scale).transpose(2, 3) @ keys).softmax(3)
        attended = (values @ weights.transpose(2, 3)).reshape_as(x)
        projected: Tensor = self.project(attended + self.position(values.reshape_as(x)))
        return projected


def partial_attention(width: int) -> nn.Module:
    half = width // 2
    heads = max(half // 64, 1)
    keys, values = half // heads // 2, half // heads
    attention = Attention(
        Conv.new(half, half + 2 * heads * keys, linear=True),
        Conv.depthwise(half, linear=True),
        Conv.new(half, half, linear=True),
        heads,
        (keys, values),
        keys**-0.5,
    )
    feed_forward = nn.Sequential(Conv.new(half, width), Conv.new(width, half, linear=True))
    units = nn.Sequential(Residual(attention), Residual(feed_forward))
    return HalfBypass(Conv.new(width, width), (half, half), 1, units, Conv.new(width, width))
