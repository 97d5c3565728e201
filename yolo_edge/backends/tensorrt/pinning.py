"""Fix a graph's free batch, height and width in its bytes, since a device has no onnx package.

With the sizes known as it parses, TensorRT gets a fully static network, whose slices do not depend
on shapes computed at run time.
"""

from yolo_edge.geometry import Shape


def pinned(graph: bytes, batch: int, shape: Shape) -> bytes:
    for name, size in ((b"batch", batch), (b"height", shape[0]), (b"width", shape[1])):
        # In protobuf: TensorShapeProto.dim holding a dim_param, then the same holding a dim_value.
        # A number may be padded with empty groups of seven bits, so no enclosing length changes.
        opening = bytes([0x0A, len(name) + 2])
        groups = [size >> 7 * place & 0x7F | 0x80 for place in range(len(name))]
        named, numbered = bytes([0x12, len(name)]) + name, bytes([0x08, *groups, 0])
        graph = graph.replace(opening + named, opening + numbered)
    return graph
