"""The most that any input may be. Each is well above real use, and `docs/limits.md` lists them."""

from pathlib import Path

from yolo_edge.errors import YoloEdgeError

IMAGE_PIXELS, IMAGE_SIDE = 250_000_000, 65_535
INPUT_SIDE = 8192
KEYPOINTS = 1024
BATCH = 256  # of an engine; a list of frames may be any length

CHECKPOINT_BYTES = 4 << 30  # unpacked, and with shared tensors counted each time
PICKLE_BYTES = 32 << 20  # a checkpoint's structure, without its tensors
MODULES, NESTING = 20_000, 48
ACTIVATIONS_PER_PIXEL = 1024  # values in one layer's output, per pixel of the input

CFG_BYTES, CFG_LAYERS = 1 << 20, 2000
YAML_BYTES = 4 << 20
MANIFEST_BYTES = 16 << 20


def check_size(path: Path, most: int) -> None:
    if path.is_file() and (size := path.stat().st_size) > most:
        raise YoloEdgeError(
            f"{path} has {size:,} bytes, and the limit for such a file is {most >> 20:,} MiB. "
            "Is it the right file?"
        )
