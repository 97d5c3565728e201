"""A whole model: layers wired by index, ending in a head."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from yolo_edge.head import Head
from yolo_edge.pipeline import RawHeads

PREVIOUS = -1
_PROBE_SIDE = 256  # a multiple of every stride in use


class Layer(NamedTuple):
    module: nn.Module
    sources: Sequence[int] = (PREVIOUS,)  # layer indices; negative ones count back from here


class Network(nn.Module):
    """Takes (batch, 3, height, width) RGB in 0..1 to raw heads, as `Head` describes them."""

    def __init__(self, layers: Sequence[Layer], names: Sequence[str]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer.module for layer in layers)
        self.sources = [tuple(layer.sources) for layer in layers]
        self.eval()
        with torch.no_grad():
            outputs = self(torch.zeros(1, 3, _PROBE_SIDE, _PROBE_SIDE))
        if outputs[0].shape[1] != len(names):
            raise ValueError(f"it has {len(names)} names for {outputs[0].shape[1]} classes")
        strides = tuple(_PROBE_SIDE // scores.shape[2] for scores in outputs[::2])
        self.head = Head(tuple(names), strides, outputs[1].shape[1] // 4)

    def forward(self, images: Tensor) -> list[Tensor]:
        outputs = [self.layers[0](images)]
        for layer, sources in zip(self.layers[1:], self.sources[1:], strict=True):
            outputs.append(layer(*(outputs[source] for source in sources)))
        heads: list[Tensor] = outputs[-1]
        return heads

    @torch.no_grad()
    def session(self, tensor: NDArray[np.uint8]) -> RawHeads:
        """The reference as a `Session`, so that it runs in the runtime's own pipeline."""
        images = torch.from_numpy(tensor).flip(3).permute(0, 3, 1, 2) / 255
        return [output.permute(0, 2, 3, 1).contiguous().numpy() for output in self(images)]
