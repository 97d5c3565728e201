"""A GPU's primary context, which PyTorch, CuPy and TensorRT share, and memory in it."""

from __future__ import annotations

import ctypes
import re
import weakref
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolo_edge.errors import UnavailableError, YoloEdgeError
from yolo_edge.frames import Pinned


@cache
def driver() -> Any:
    try:
        import pycuda.driver
    except ImportError as error:
        raise UnavailableError(
            f"pycuda cannot be imported ({error}). It needs NVIDIA's driver and CUDA toolkit; "
            "then run `pip install pycuda`."
        ) from error
    try:
        pycuda.driver.init()
    except pycuda.driver.Error as error:
        raise UnavailableError(f"CUDA has no GPU here ({error}). Check the driver.") from error
    return pycuda.driver


def architectures() -> tuple[str, ...]:
    """Of every visible GPU, such as "87": a process can register the plugin only once."""
    devices = map(driver().Device, range(driver().Device.count()))
    return tuple(sorted({"{}{}".format(*device.compute_capability()) for device in devices}))


class Gpu:
    """`with gpu:` makes the context current on the calling thread, and restores what was."""

    def __init__(self, index: int) -> None:
        self.device = driver().Device(index)
        self.name: str = self.device.name()
        self.index = index
        self.shares_memory = bool(self.device.get_attribute(driver().device_attribute.INTEGRATED))
        self._context = self.device.retain_primary_context()

    def __enter__(self) -> Gpu:
        self._context.push()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._context.pop()
        if isinstance(error, driver().Error):
            raise YoloEdgeError(f"CUDA failed on {self.name}: {error}.") from error


def gpu_named(device: str | None) -> Gpu:
    """From "1", "cuda:1", "cuda" or nothing. A Jetson's "dla:1" goes through its one GPU."""
    name = "cuda" if device is None else device.lower()
    match = re.fullmatch(r"cuda|(?:cuda:)?(\d+)|dla:\d+", name)
    if match is None:
        raise UnavailableError(f"TensorRT takes a device such as cuda:0 or dla:0, not {device!r}.")
    index, count = int(match[1] or 0), driver().Device.count()
    if index >= count:
        raise UnavailableError(f"There is no GPU {index}: CUDA sees {count}.")
    return _gpu(index)


_gpu = cache(Gpu)


def dla_core(device: str | None) -> int | None:
    return int(device[4:]) if device and device.lower().startswith("dla:") else None


def pinned(shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    """Page-locked host memory, which kernels can also reach at `device_address`."""
    flags = driver().host_alloc_flags.DEVICEMAP
    array: NDArray[Any] = driver().pagelocked_zeros(shape, dtype, mem_flags=flags)
    return array


def device_address(array: NDArray[Any]) -> int:
    allocation: Any = array.base
    return int(allocation.get_device_pointer())


def lasting_pinned(gpu: Gpu, nbytes: int) -> tuple[NDArray[np.uint8], Pinned]:
    """For users to keep: it lives until its last view goes, on whichever thread that happens."""

    def release() -> None:
        with gpu:  # pycuda can free only while the context is current
            allocations.clear()

    with gpu:
        allocations = [pinned((nbytes,), np.uint8)]
        address = device_address(allocations[0])
    owner = (ctypes.c_uint8 * nbytes).from_address(allocations[0].ctypes.data)
    weakref.finalize(owner, release)
    return np.ctypeslib.as_array(owner), Pinned(gpu, address)
