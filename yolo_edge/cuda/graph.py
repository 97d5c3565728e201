"""CUDA graphs, straight from the driver, since pycuda has no API for them."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_char_p, c_ulonglong, c_void_p
from functools import cache

from yolo_edge.errors import YoloEdgeError

_THREAD_LOCAL = 1  # so that other threads' CUDA calls go on during a capture


class CudaGraph:
    """What `enqueue` puts on the stream, replayed with one launch. Addresses are frozen in it."""

    def __init__(self, stream: int, enqueue: Callable[[], None]) -> None:
        self._stream, self._executable = c_void_p(stream), c_void_p()
        graph = c_void_p()
        _check(_driver().cuStreamBeginCapture_v2(self._stream, _THREAD_LOCAL))
        try:
            enqueue()
        finally:
            status = _driver().cuStreamEndCapture(self._stream, byref(graph))
        _check(status)
        status = _driver().cuGraphInstantiateWithFlags(
            byref(self._executable), graph, c_ulonglong(0)
        )
        _driver().cuGraphDestroy(graph)
        _check(status)

    def launch(self) -> None:
        _check(_driver().cuGraphLaunch(self._executable, self._stream))

    def close(self) -> None:
        _driver().cuGraphExecDestroy(self._executable)


def _check(status: int) -> None:
    if status:
        text = c_char_p(b"unknown error")
        _driver().cuGetErrorString(status, byref(text))
        raise YoloEdgeError(f"A CUDA graph call failed: {(text.value or b'').decode()} ({status}).")


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
