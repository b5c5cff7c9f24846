"""The TensorRT back end with no GPU.

The builder is real. The device is host memory, and the engine is ONNX Runtime working on that
memory. Each stand-in call must be one that the real bindings have.
"""

import ctypes
import inspect
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from cuda.bindings import runtime as cudart

from steadysight import Detector, InputError
from steadysight.deploy import cuda, shipped
from steadysight.deploy.model_file import ModelFile
from steadysight.deploy.runtime import Runtime

trt = pytest.importorskip("tensorrt_rtx", reason="tensorrt-rtx is for x86-64 Linux")
ROOM = 40_000


class Device:
    def __init__(self):
        self.memory, self.recorded, self.launches, self.name = [], None, 0, b"Pretend GPU"

    def call(self, name, *arguments):
        inspect.signature(getattr(cudart, name)).bind(*arguments)
        return getattr(self, name, lambda *_: 0)(*arguments)

    def submit(self, work):
        work() if self.recorded is None else self.recorded.append(work)

    def cudaMalloc(self, size):
        self.memory.append(ctypes.create_string_buffer(size))
        return ctypes.addressof(self.memory[-1])

    cudaMallocHost = cudaMalloc

    def cudaMemcpyAsync(self, target, source, size, kind, stream):
        self.submit(lambda: ctypes.memmove(target, source, size))

    def cudaStreamBeginCapture(self, stream, mode):
        self.recorded = []

    def cudaStreamEndCapture(self, stream):
        graph, self.recorded = self.recorded, None
        return graph

    def cudaGraphInstantiate(self, graph, flags):
        return graph

    def cudaGraphLaunch(self, graph, stream):
        self.launches += 1
        for work in graph:
            work()

    def cudaGetDeviceProperties(self, device):
        return SimpleNamespace(name=self.name, major=8, minor=7)


class Engine:
    """And its context."""

    def __init__(self, device, fault_m):
        self._device, self._fault_m, self._runtime = device, fault_m, Runtime(shipped.MODEL)
        self._profile = ModelFile.of(shipped.MODEL, self._runtime.metadata).profile(ROOM)
        logger = trt.Logger(trt.Logger.ERROR)
        builder = trt.Builder(logger)
        network = builder.create_network(0)
        parser = trt.OnnxParser(network, logger)
        assert parser.parse(shipped.MODEL.read_bytes())
        ends = [network.get_input(i) for i in range(network.num_inputs)]
        self._inputs = [each.name for each in ends]
        ends += [network.get_output(i) for i in range(network.num_outputs)]
        self._ends = {each.name: (tuple(each.shape), each.dtype) for each in ends}
        self._addresses, self._shapes, self.num_io_tensors = {}, {}, len(ends)

    def create_execution_context(self):
        return self

    def get_tensor_name(self, index):
        return list(self._ends)[index]

    def get_tensor_mode(self, name):
        return trt.TensorIOMode.INPUT if name in self._inputs else trt.TensorIOMode.OUTPUT

    def get_tensor_shape(self, name):
        return self._ends[name][0]

    def get_tensor_dtype(self, name):
        return self._ends[name][1]

    def get_tensor_profile_shape(self, name, index):
        return self._profile[name]

    def set_tensor_address(self, name, address):
        self._addresses[name] = address

    def set_input_shape(self, name, shape):
        self._shapes = self._shapes | {name: shape}
        least, _, largest = self._profile.get(name, [self.get_tensor_shape(name)] * 3)
        return bool((np.array(shape) >= least).all() and (np.array(shape) <= largest).all())

    def execute_async_v3(self, stream):
        shapes = self._shapes  # a recording keeps the shapes that it was made with

        def view(name):
            kind = np.ctypeslib.as_ctypes_type(trt.nptype(self.get_tensor_dtype(name)))
            start = ctypes.cast(self._addresses[name], ctypes.POINTER(kind))
            return np.ctypeslib.as_array(start, shapes.get(name, self.get_tensor_shape(name)))

        def work():
            for name, value in self._runtime({name: view(name) for name in self._inputs}).items():
                view(name)[...] = value + self._fault_m * (name == "boxes")

        self._device.submit(work)
        return True


@pytest.fixture
def gpu(monkeypatch):
    device, module = Device(), ModuleType("tensorrt")
    device.fault_m = 0.0
    module.__dict__.update(trt.__dict__, __version__="10.3.0")
    module.Runtime = lambda logger: SimpleNamespace(
        deserialize_cuda_engine=lambda plan: Engine(device, device.fault_m) if plan else None
    )
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    monkeypatch.setattr(cuda, "call", device.call)
    monkeypatch.setattr(cuda, "_release", lambda *_: None)
    monkeypatch.setattr("steadysight.deploy.detector.has_gpu", lambda: True)
    return device


def test_the_stand_in_has_only_what_the_real_bindings_have():
    real = {*dir(trt.ICudaEngine), *dir(trt.IExecutionContext)}
    assert {name for name in vars(Engine) if name[0] != "_"} <= real


def test_replays_give_each_frame_its_own_result(gpu, detector, frame):
    fast = Detector(max_points=ROOM)
    assert (fast.backend, fast.device) == ("tensorrt", "cuda")
    large = frame.image.repeat(3, 0).repeat(2, 1)
    frames = [frame, replace(frame, points=frame.points[:9000]), replace(frame, image=None)]
    frames += [replace(frame, image=large), frame]
    with ThreadPoolExecutor(3) as pool:
        for each, result in zip(frames, list(pool.map(fast, frames)), strict=True):
            np.testing.assert_allclose(result.boxes, detector(each).boxes, atol=1e-3)
            assert result.health == detector(each).health
    assert gpu.launches == len(frames) + 1  # one was the check
    with pytest.raises(InputError, match=r"40,001 points.*max_points"):
        fast(replace(frame, points=np.zeros((ROOM + 1, 4))))


def test_an_engine_is_cached_by_gpu_and_only_if_it_passes(gpu, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("steadysight.deploy.engines.build_engine", lambda *_: b"plan")

    def build():
        status, _, errors = cli("engine", "--max-points", ROOM, "--out", tmp_path / "m.engine")
        return status, "building" in "".join(errors), len(list(tmp_path.glob("cache/*.engine")))

    gpu.fault_m = 0.1
    assert build() == (1, True, 0)
    assert not (tmp_path / "m.engine").exists()
    gpu.fault_m = 0.0
    assert [build(), build()] == [(0, True, 1), (0, False, 1)]
    next(tmp_path.glob("cache/*.engine")).write_bytes(b"")
    assert build() == (0, True, 1)
    gpu.name = b"Another"
    assert build() == (0, True, 2)


def test_the_real_cuda_bindings_name_their_failure():
    with pytest.raises(InputError, match="cudaSetDevice failed with cudaError"):
        cuda.call("cudaSetDevice", 999)
