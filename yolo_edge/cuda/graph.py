"""CUDA graphs, straight from the driver, since pycuda has no API for them."""

from collections.abc import Callable
from ctypes import byref, c_ulonglong, c_void_p

from yolo_edge.cuda.libcuda import check, libcuda

_THREAD_LOCAL = 1  # so that other threads' CUDA calls go on during a capture


class CudaGraph:
    """What `enqueue` puts on the stream, replayed with one launch. Addresses are frozen in it."""

    def __init__(self, stream: int, enqueue: Callable[[], None]) -> None:
        self._stream, self._executable = c_void_p(stream), c_void_p()
        graph = c_void_p()
        check(libcuda().cuStreamBeginCapture_v2(self._stream, _THREAD_LOCAL))
        try:
            enqueue()
        finally:
            status = libcuda().cuStreamEndCapture(self._stream, byref(graph))
        check(status)
        status = libcuda().cuGraphInstantiateWithFlags(
            byref(self._executable), graph, c_ulonglong(0)
        )
        libcuda().cuGraphDestroy(graph)
        check(status)

    def launch(self) -> None:
        check(libcuda().cuGraphLaunch(self._executable, self._stream))

    def close(self) -> None:
        libcuda().cuGraphExecDestroy(self._executable)
