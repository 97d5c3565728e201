"""One frame through the float graph, with how much each value matters to the detections."""

from collections.abc import Collection
from dataclasses import dataclass

import onnx_ir as ir
import torch
from torch import Tensor

from yolo_edge.frames import Image
from yolo_edge.geometry import InputSize, input_shape
from yolo_edge.graph.editing import array_of, name_of
from yolo_edge.graph.torch_ops import run_node
from yolo_edge.graph.trace import INPUT
from yolo_edge.head import Head
from yolo_edge.host.letterbox import letterboxed

_BOX_WEIGHT = 4  # a side off by 1% of the box counts as much as a logit off by about 0.1


@dataclass(frozen=True)
class Observation:
    values: dict[str, Tensor]  # every tensor of the graph
    gradients: dict[str, Tensor]  # of a random change to the detections, for those asked for


class Probe:
    def __init__(self, planar: ir.Model, head: Head, imgsz: InputSize) -> None:
        self.graph, self._head, self._imgsz = planar.graph, head, imgsz
        self._constants = {
            name: torch.tensor(array_of(value)) for name, value in self.graph.initializers.items()
        }
        self.random = torch.Generator().manual_seed(0)

    @torch.enable_grad()
    def observe(self, frame: Image, differentiate: Collection[str]) -> Observation:
        canvas = letterboxed(frame, input_shape(frame.shape[:2], self._imgsz, self._head.alignment))
        images = torch.from_numpy(canvas)[None].permute(0, 3, 1, 2).float().requires_grad_()
        values = {**self._constants, INPUT: images}
        for node in self.graph:
            inputs = [values[name_of(value)] if value else None for value in node.inputs]
            values.update(zip(map(name_of, node.outputs), run_node(node, inputs), strict=True))
        change = self._random_change([values[name] for name in self._head.output_names])
        gradients = torch.autograd.grad(change, [values[name] for name in differentiate])
        return Observation(
            {name: value.detach() for name, value in values.items()},
            dict(zip(differentiate, gradients, strict=True)),
        )

    def _random_change(self, outputs: list[Tensor]) -> Tensor:
        """A sum over scores and box sides with random signs, each weighted by its confidence.

        The square of its gradient is then, on average, the Fisher information of the detections.
        """
        bins = self._head.bins
        change = torch.zeros(())
        for logits, boxes in zip(outputs[::2], outputs[1::2], strict=True):
            scores = logits.detach().sigmoid()
            change = change + self._signed_sum(logits * scores * (1 - scores).sqrt())
            sides = boxes
            if bins > 1:
                steps = torch.arange(bins)[:, None, None]
                sides = (boxes.unflatten(1, (4, bins)).softmax(2) * steps).sum(2)
            sizes = (sides[:, :2] + sides[:, 2:]).detach().clamp(min=0.5).repeat(1, 2, 1, 1)
            weights = _BOX_WEIGHT * scores.amax(1, keepdim=True) / sizes
            change = change + self._signed_sum(sides * weights)
        return change

    def _signed_sum(self, terms: Tensor) -> Tensor:
        return (terms * (torch.randint(2, terms.shape, generator=self.random) * 2 - 1)).sum()
