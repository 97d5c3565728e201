"""A frame as a camera gives it, and the one way from whatever users pass to such a frame."""

from __future__ import annotations

import os
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_edge.errors import YoloEdgeError
from yolo_edge.images import Image, check_pixel_count, decode_image, read_image
from yolo_edge.pixel_formats import ALIASES, FORMATS, PixelFormat

_BY_CHANNELS = {1: "mono8", 3: "bgr", 4: "bgra"}


class OnGpu(Protocol):
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


class Pinned(NamedTuple):
    """Host memory that a GPU can read."""

    gpu: object
    address: int  # as that GPU sees it


class _Memory(NamedTuple):
    """What NumPy's and CUDA's array interfaces both say."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, array: Any) -> _Memory:
        if isinstance(array, np.ndarray):
            return cls(array.shape, array.strides, array.dtype)
        interface = array.__cuda_array_interface__
        shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
        packed = [dtype.itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
        return cls(shape, tuple(interface.get("strides") or packed), dtype)

    @property
    def has_packed_rows(self) -> bool:
        step = self.dtype.itemsize
        if len(self.shape) == 1:
            return self.strides == (step,)
        for size, stride in zip(self.shape[:0:-1], self.strides[:0:-1], strict=True):
            if size > 1 and stride != step:
                return False
            step *= size
        return self.strides[0] >= step or self.shape[0] == 1


class Frame:
    """Pixels in a camera's own layout, on the host or on a GPU. They are not copied.

    `buffer` is bytes or a flat array, with `width`, `height` and, if rows are padded, their
    `stride` in bytes; or an array of rows, which says those itself. 16-bit formats need `bits`, the
    number that the sensor fills.
    """

    def __init__(
        self,
        buffer: Any,
        format: str,
        width: int | None = None,
        height: int | None = None,
        stride: int | None = None,
        bits: int | None = None,
    ) -> None:
        self.format = ALIASES.get(name := str(format).lower(), name)
        self.layout = layout = layout_of(format)
        self.bits = _checked_bits(bits, self.format, layout)
        self.on_gpu = hasattr(buffer, "__cuda_array_interface__")
        self.pinned: Pinned | None = None
        self.buffer = buffer if self.on_gpu else _host_array(buffer)
        memory = _Memory.of(self.buffer)
        if memory.dtype not in (np.uint8, np.uint16 if layout.deep else np.uint8):
            wanted = "uint8 or little-endian uint16" if layout.deep else "uint8"
            raise YoloEdgeError(f"A {self.format} frame holds {wanted}, not {memory.dtype}.")
        if len(memory.shape) not in (1, 2, 3) or 0 in memory.shape:
            raise YoloEdgeError(f"The buffer's shape is {memory.shape}; expected rows, or bytes.")
        if not memory.has_packed_rows:
            if self.on_gpu:
                raise YoloEdgeError("The GPU array's rows are not contiguous. Make them so.")
            self.buffer = np.ascontiguousarray(self.buffer)
            memory = _Memory.of(self.buffer)
        self.width, self.height, self.stride = self._geometry(memory, width, height, stride)
        self.shape = (self.height, self.width)

    @classmethod
    def from_ros(cls, message: Any, bits: int | None = None) -> Frame:
        """From a `sensor_msgs` Image or CompressedImage. `bits` is for the 16-bit encodings."""
        if not hasattr(message, "encoding"):
            return cls(
                decode_image(_host_array(message.data), f"the {message.format!r} image"), "bgr"
            )
        data, deep = _host_array(message.data), layout_of(message.encoding).deep
        if deep and message.is_bigendian:
            data = data[: len(data) // 2 * 2].view(np.uint16).byteswap()
        size = (message.width, message.height, message.step)
        return cls(data, message.encoding, *size, bits if deep else None)

    @property
    def pixels(self) -> Image:
        """A view without the padding: (rows, width), with channels last if there are several."""
        if self.on_gpu:
            raise YoloEdgeError(
                "This frame is on a GPU, and only the TensorRT back end reads it there. "
                "Copy it to the host, or use backend='tensorrt'."
            )
        layout, sample = self.layout, 1 + self.layout.deep
        shape = (layout.rows(self.height), self.width, layout.channels)
        # From the first row alone: an array with padded rows cannot change its type.
        first = self.buffer[0].reshape(-1) if self.buffer.ndim > 1 else self.buffer
        start = first.view(np.uint8)[:sample].view(np.uint16 if layout.deep else np.uint8)
        strides = (self.stride, sample * layout.channels, sample)
        view = np.lib.stride_tricks.as_strided(start, shape, strides)
        return view[..., 0] if layout.channels == 1 else view

    def samples(self) -> Image:
        """The pixels in 8 bits, still in their own layout."""
        pixels = self.pixels
        if not self.layout.deep:
            return pixels
        top = (1 << self.bits) - 1
        if self.bits < 16 and (most := int(pixels.max())) > top:
            raise YoloEdgeError(
                f"The frame holds {most}, which bits={self.bits} cannot. Raise `bits`."
            )
        return cv2.convertScaleAbs(pixels, alpha=255 / top)

    def to_bgr(self) -> Image:
        """For a BGR frame this is its own memory."""
        samples, conversion = self.samples(), self.layout.to_bgr
        return samples if conversion is None else cv2.cvtColor(samples, conversion)

    def _geometry(
        self, memory: _Memory, width: Any, height: Any, stride: Any
    ) -> tuple[int, int, int]:
        layout, name, (count, *rest) = self.layout, self.format, memory.shape
        _check_sizes(width=width, height=height, stride=stride)
        row = int(np.prod(rest)) * memory.dtype.itemsize
        if rest and not (count == 1 and height and height > 1):  # OpenCV's raw frames are one row
            if not width and (rest[1:] or [1])[0] * memory.dtype.itemsize != layout.row_bytes(1):
                raise YoloEdgeError(
                    f"A {memory.dtype} array of shape {memory.shape} is not a {name} frame, whose "
                    f"pixels are {layout.channels} sample(s) of {8 << layout.deep} bits. If those "
                    "are rows of bytes, give the `width`."
                )
            rows = count * 2 // 3 if layout.has_chroma_plane else count
            width, height = width or row // layout.row_bytes(1), height or rows
            pitch = memory.strides[0] if count > 1 else stride or row
            if (
                layout.rows(height) != count
                or rest[1:] not in ([], [layout.channels])
                or stride not in (None, pitch)
                or not 0 < layout.row_bytes(width) <= row
            ):
                raise YoloEdgeError(
                    f"An array of shape {memory.shape} is not a {width}x{height} {name} frame, "
                    f"which has {layout.channels} channel(s) last and {layout.rows(height)} rows."
                )
            stride = pitch
        elif not (width and height):
            raise YoloEdgeError(f"A flat {name} buffer needs its `width` and `height`.")
        else:
            stride = stride or layout.row_bytes(width)
            whole, given = layout.rows(height) * stride, count * row
            if (
                stride < layout.row_bytes(width)
                or not whole - stride + layout.row_bytes(width) <= given <= whole
            ):
                raise YoloEdgeError(
                    f"The buffer has {given} bytes. A {width}x{height} {name} frame has "
                    f"{layout.rows(height)} rows of {layout.row_bytes(width)}; with a stride of "
                    f"{stride} that is {whole}. Check the format, the size and the stride."
                )
        check_pixel_count(width, height, "The frame")
        if height % layout.block[0] or width % layout.block[1] or (layout.deep and stride % 2):
            raise YoloEdgeError(
                f"A {name} frame cannot have an odd size: {width}x{height} at {stride} a row."
            )
        if name.startswith("bayer") and min(width, height) < 3:
            raise YoloEdgeError(f"A Bayer frame needs 3x3 pixels, not {width}x{height}.")
        return int(width), int(height), int(stride)

    def __repr__(self) -> str:
        return f"<Frame {self.width}x{self.height} {self.format}{' on a GPU' * self.on_gpu}>"


Picture = Image | Frame  # what pipelines take; an array is BGR
FrameLike = Image | Frame | OnGpu | str | os.PathLike[str]


def layout_of(format: str) -> PixelFormat:
    name = str(format).lower()
    if (layout := FORMATS.get(ALIASES.get(name, name))) is None:
        raise YoloEdgeError(f"Unknown pixel format {format!r}. Choose from {', '.join(FORMATS)}.")
    return layout


def bytes_for(format: str, width: int, height: int, stride: int | None) -> int:
    _check_sizes(width=width, height=height, stride=stride)
    check_pixel_count(width, height, "The frame")
    layout = layout_of(format)
    return layout.rows(height) * (stride or layout.row_bytes(width))


def as_picture(frame: FrameLike) -> Picture:
    """Take a Frame, a BGR, BGRA or grey uint8 array, or a path. Anything ambiguous is refused."""
    if isinstance(frame, Frame):
        return frame
    if isinstance(frame, (str, os.PathLike)):
        return read_image(Path(frame))
    if frame is None:
        raise YoloEdgeError("The frame is None: did the camera or image read fail?")
    if not isinstance(frame, np.ndarray) and not hasattr(frame, "__cuda_array_interface__"):
        raise YoloEdgeError(
            f"The frame is a {type(frame).__name__}; expected a uint8 array in BGR order, a Frame "
            "or an image's path. For several frames, call `batch`."
        )
    shape, _, dtype = _Memory.of(frame)
    if dtype != np.uint8:
        raise YoloEdgeError(
            f"The frame's type is {dtype}, whose range is ambiguous. Convert it to uint8, from 0 "
            "to 255, or for a 16-bit camera pass Frame(array, 'mono16', bits=12)."
        )
    channels = shape[2] if len(shape) == 3 else 1
    if len(shape) not in (2, 3) or 0 in shape or channels not in _BY_CHANNELS:
        raise YoloEdgeError(
            f"The frame's shape is {shape}; expected (height, width) or (height, width, channels) "
            "with 1, 3 or 4 channels last, and at least one pixel."
        )
    check_pixel_count(shape[1], shape[0], "The frame")
    if channels == 3 and isinstance(frame, np.ndarray):
        return frame
    return Frame(frame, _BY_CHANNELS[channels])


def bgr_of(picture: Picture) -> Image:
    return picture.to_bgr() if isinstance(picture, Frame) else picture


def _host_array(buffer: Any) -> NDArray[Any]:
    if isinstance(buffer, np.ndarray):
        return buffer
    try:
        return np.frombuffer(buffer, np.uint8)
    except (TypeError, ValueError, BufferError) as error:
        raise YoloEdgeError(
            f"The frame's buffer is a {type(buffer).__name__}; expected bytes or an array."
        ) from error


def _check_sizes(**sizes: int | None) -> None:
    for option, value in sizes.items():
        if value is not None and not (isinstance(value, Integral) and value > 0):
            raise YoloEdgeError(f"{option}={value!r}: expected a whole number, 1 or more.")


def _checked_bits(bits: int | None, name: str, layout: PixelFormat) -> int:
    if bits is None and not layout.deep:
        return 8
    if not (isinstance(bits, Integral) and 8 <= bits <= (16 if layout.deep else 8)):
        raise YoloEdgeError(
            f"A {name} frame needs `bits`, from 8 to 16: how many of each sample's low bits the "
            f"sensor fills. It is {bits!r}."
            if layout.deep
            else f"bits={bits!r}: a {name} frame has 8."
        )
    return int(bits)
