"""The one way from users' arrays and image files to 8-bit BGR."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_edge.errors import YoloEdgeError

Image = NDArray[Any]  # uint8 (height, width, 3), BGR. OpenCV's annotations lose the element type.
FrameLike = NDArray[np.uint8] | str | os.PathLike[str]

IMAGE_SUFFIXES = frozenset(".bmp .jp2 .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split())
_TO_BGR = {1: cv2.COLOR_GRAY2BGR, 4: cv2.COLOR_BGRA2BGR}


def as_bgr(frame: FrameLike) -> Image:
    """Take a BGR, BGRA or grey uint8 array, or a path. Anything ambiguous is refused."""
    if not isinstance(frame, np.ndarray):
        if isinstance(frame, (str, os.PathLike)):
            return read_image(Path(frame))
        if frame is None:
            raise YoloEdgeError("The frame is None: did the camera or image read fail?")
        raise YoloEdgeError(
            f"The frame is a {type(frame).__name__}; expected a uint8 NumPy array in BGR order "
            "or an image's path. For several frames, call `batch`."
        )
    if frame.dtype != np.uint8:
        raise YoloEdgeError(
            f"The frame's type is {frame.dtype}, whose range is ambiguous. "
            "Convert it to uint8, from 0 to 255."
        )
    channels = frame.shape[2] if frame.ndim == 3 else 1
    if frame.ndim not in (2, 3) or frame.size == 0 or channels not in (1, 3, 4):
        raise YoloEdgeError(
            f"The frame's shape is {frame.shape}; expected (height, width) or "
            "(height, width, channels) with 1, 3 or 4 channels last, and at least one pixel."
        )
    return frame if channels == 3 else cv2.cvtColor(frame, _TO_BGR[channels])


def read_image(path: Path) -> Image:
    """Decode a file, turned upright by its EXIF orientation."""
    try:
        encoded = np.fromfile(path, np.uint8)
        image = cv2.imdecode(encoded, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except OSError as error:
        raise YoloEdgeError(f"Cannot read {path}: {error.strerror}.") from error
    except cv2.error:
        image = None
    if image is None:
        cause = "it is truncated, too large or not an image" if encoded.size else "it is empty"
        raise YoloEdgeError(f"Cannot decode {path}: {cause}.")
    # Sensors store 10 to 14 bits in 16-bit files, and the file does not say which.
    if image.dtype == np.uint16 and image.max() >= 1 << 14:
        image = (image // 256).astype(np.uint8)
    if image.dtype != np.uint8:
        raise YoloEdgeError(
            f"{path} holds {image.dtype} pixels up to {image.max()}, so its range is ambiguous. "
            "Scale it to 8 bits."
        )
    return image


def find_images(folder: Path) -> list[Path]:
    """Every image below a folder, in name order."""
    images = sorted(path for path in files_below(folder) if path.suffix.lower() in IMAGE_SUFFIXES)
    if images:
        return images
    other = next(files_below(folder), None)
    found = f"only other files, such as {other.name}" if other else "no files"
    raise YoloEdgeError(
        f"No images in {folder}: it holds {found}. Expected {', '.join(sorted(IMAGE_SUFFIXES))}."
    )


def files_below(folder: Path) -> Iterator[Path]:
    """Follows links, as datasets are often assembled from them, and skips hidden names."""
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def encode_image(image: Image, suffix: str) -> bytes:
    return cv2.imencode(suffix, image)[1].tobytes()
