"""A graph in the form that a bundle stores, and the way to run it at export."""

from dataclasses import dataclass

import onnx_ir as ir

from yolo_edge.backends.onnxruntime import pipeline_of
from yolo_edge.geometry import InputSize
from yolo_edge.graph.editing import serialised
from yolo_edge.graph.host_edges import with_host_edges
from yolo_edge.graph.sparse_branches import split_branches
from yolo_edge.head import Head
from yolo_edge.pipeline import Pipeline


@dataclass(frozen=True)
class Finished:
    stored: list[bytes]  # one graph, or a trunk and its branches
    runnable: list[bytes]  # the same, with the edges that the host pipeline needs

    def pipeline(self, head: Head, imgsz: InputSize) -> Pipeline:
        return pipeline_of(self.runnable, head, imgsz)


def for_host(planar: ir.Model, dense: bool) -> Finished:
    trunk, *branches = (None if dense else split_branches(planar)) or [planar]
    graphs = [serialised(graph) for graph in (with_host_edges(trunk), *branches)]
    return Finished(graphs, graphs)


def for_tensorrt(planar: ir.Model) -> Finished:
    return Finished([serialised(planar)], [serialised(with_host_edges(planar))])
