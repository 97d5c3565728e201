"""The reference model in PyTorch, as a baseline: the bundle's traced graph, run layer by layer."""

import os
from collections import Counter

import numpy as np
import onnx_ir as ir
import torch
from numpy.typing import NDArray
from torch import Tensor

from yolo_edge.backends.interface import Loaded
from yolo_edge.backends.options import Options
from yolo_edge.bench.report import REFERENCE
from yolo_edge.bundle import Precision
from yolo_edge.detector import Detector
from yolo_edge.graph.editing import array_of
from yolo_edge.host.pipeline import HostPipeline
from yolo_edge.model.onnx_ops import run_node
from yolo_edge.pipeline import RawHeads


class TorchDetector(Detector):
    def _load(
        self, backend: str, precision: str, options: Options
    ) -> tuple[str, Precision, Loaded]:
        graph = self.bundle.graph("tensorrt", "fp32")  # the one that is whole, and as it was traced
        on_gpu = torch.cuda.is_available() and (options.device or "cuda").lower().startswith("cuda")
        device = torch.device(options.device or "cuda" if on_gpu else "cpu")
        if options.threads:
            torch.set_num_threads(options.threads)
        session = _Session(self.bundle.verified(graph.file), device)
        pipeline = HostPipeline(lambda shape, margin: session, self.bundle.head, options.imgsz)
        where = torch.cuda.get_device_name(device) if on_gpu else "the CPU"
        return REFERENCE, "fp32", Loaded(pipeline, f"fp32, eagerly, on {where}", graph.agreement)


class _Session:
    def __init__(self, path: os.PathLike[str], device: torch.device) -> None:
        self._graph, self._device = ir.load(path).graph, device
        self._weights: dict[ir.Value | None, Tensor | None] = {None: None}
        for value in self._graph.initializers.values():
            tensor = torch.tensor(array_of(value))
            if tensor.ndim == 4:
                tensor = tensor.to(memory_format=torch.channels_last)
            self._weights[value] = tensor.to(device) if tensor.is_floating_point() else tensor
        self._uses = Counter(value for node in self._graph for value in node.inputs)
        self._uses.update([*self._graph.outputs, *self._weights])

    @torch.inference_mode()
    def __call__(self, tensor: NDArray[np.uint8]) -> RawHeads:
        images = torch.from_numpy(tensor).to(self._device).permute(0, 3, 1, 2).float()
        values, left = {**self._weights, self._graph.inputs[0]: images}, self._uses.copy()
        for node in self._graph:
            outputs = run_node(node, [values[value] for value in node.inputs])
            values.update(zip(node.outputs, outputs, strict=True))
            for value in node.inputs:  # free each as a module's forward would
                left[value] -= 1
                if not left[value]:
                    del values[value]
        maps = (values[output] for output in self._graph.outputs)
        return [m.permute(0, 2, 3, 1).contiguous().cpu().numpy() for m in maps if m is not None]
