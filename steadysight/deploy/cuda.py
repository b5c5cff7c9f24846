"""The few CUDA calls that running an engine takes."""

import ctypes
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import runtime as cudart
from numpy.typing import DTypeLike, NDArray

from steadysight.deploy.inputs import Staging
from steadysight.deploy.runtime import UnavailableError


def call(name: str, *arguments: Any) -> Any:
    status, *values = getattr(cudart, name)(*arguments)
    if status != cudart.cudaError_t.cudaSuccess:
        raise UnavailableError(f"{name} failed with {status.name}; check the GPU and its driver")
    return values[0] if values else None


def gpu_name() -> str:
    gpu = call("cudaGetDeviceProperties", call("cudaGetDevice"))
    return f"{gpu.name.split(bytes(1))[0].decode()} sm{gpu.major}{gpu.minor}"


def _release(owner: object, name: str, handle: Any) -> None:
    weakref.finalize(owner, getattr(cudart, name), handle)


class Buffer:
    """Device memory, and pinned host memory of the same size."""

    def __init__(self, largest: tuple[int, ...], dtype: DTypeLike) -> None:
        size = math.prod(largest) * np.dtype(dtype).itemsize
        self.device, self._host = int(call("cudaMalloc", size)), int(call("cudaMallocHost", size))
        _release(self, "cudaFree", self.device)
        _release(self, "cudaFreeHost", self._host)
        self._flat = np.ctypeslib.as_array((ctypes.c_byte * size).from_address(self._host)).view(
            dtype
        )
        self.reshape(largest)

    def reshape(self, shape: tuple[int, ...]) -> None:
        self.array: NDArray[Any] = self._flat[: math.prod(shape)].reshape(shape)
        self.fill = Staging(self.array).fill

    def upload(self, stream: "Stream") -> None:
        kind = cudart.cudaMemcpyKind.cudaMemcpyHostToDevice
        call("cudaMemcpyAsync", self.device, self._host, self.array.nbytes, kind, stream.handle)

    def download(self, stream: "Stream") -> None:
        kind = cudart.cudaMemcpyKind.cudaMemcpyDeviceToHost
        call("cudaMemcpyAsync", self._host, self.device, self.array.nbytes, kind, stream.handle)


class Stream:
    def __init__(self) -> None:
        self.handle = call("cudaStreamCreateWithFlags", cudart.cudaStreamNonBlocking)
        _release(self, "cudaStreamDestroy", self.handle)

    def wait(self) -> None:
        call("cudaStreamSynchronize", self.handle)


class Recording:
    """What `work` puts on a stream, as a CUDA graph."""

    def __init__(self, stream: Stream, work: Callable[[], None]) -> None:
        mode = cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        call("cudaStreamBeginCapture", stream.handle, mode)
        try:
            work()
        finally:
            graph = call("cudaStreamEndCapture", stream.handle)
        self._stream, self._graph = stream, call("cudaGraphInstantiate", graph, 0)
        call("cudaGraphDestroy", graph)
        _release(self, "cudaGraphExecDestroy", self._graph)

    def replay(self) -> None:
        call("cudaGraphLaunch", self._graph, self._stream.handle)
