"""Run in its own process: our builder, on TensorRT-RTX, which builds with no GPU.

build_with_rtx.py BUNDLE TIMING_CACHE PRECISION [GRAPH]
"""

import json
import sys
from pathlib import Path

import tensorrt_rtx

from yolo_edge.backends import tensorrt as backend
from yolo_edge.backends.options import Options
from yolo_edge.bundle import Bundle

if __name__ == "__main__":
    sys.modules["tensorrt"] = tensorrt_rtx
    from yolo_edge.backends.tensorrt.builder import Recipe, build_plan

    bundle, precision = Bundle.open(sys.argv[1]), sys.argv[3]
    graph = backend._graph(bundle, precision, Options(640))
    path = Path(sys.argv[4]) if sys.argv[4:] else bundle.verified(graph.file)
    shape = bundle.head.fixed_shape or (64, 128)
    recipe, steps = Recipe(path, bundle.head, precision, shape, 2, nms_in_engine=False), []
    plan = build_plan(recipe, Path(sys.argv[2]), None, lambda *step: steps.append(step))
    print(json.dumps({"graph": graph.file, "bytes": len(plan), "steps": steps}))
