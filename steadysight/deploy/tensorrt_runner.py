"""Running a TensorRT engine: pinned buffers, one stream, and one CUDA graph for copies and all."""

from threading import Lock
from types import ModuleType

from steadysight.deploy import cuda
from steadysight.deploy.engines import EngineError
from steadysight.deploy.runtime import Arrays


class TensorRtRunner:
    def __init__(self, trt: ModuleType, plan: bytes) -> None:
        self.device = "cuda"
        self._gpu = cuda.call("cudaGetDevice")
        self._logger = trt.Logger(trt.Logger.ERROR)  # TensorRT's objects do not keep their makers
        self._runtime = trt.Runtime(self._logger)
        self._engine = engine = self._runtime.deserialize_cuda_engine(plan)
        self._context = engine and engine.create_execution_context()
        if not self._context:
            raise EngineError(f"TensorRT {trt.__version__} cannot load the engine on this GPU")
        self._inputs: dict[str, cuda.Buffer] = {}
        self._outputs: dict[str, cuda.Buffer] = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            is_input = engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            shape = tuple(engine.get_tensor_shape(name))
            if -1 in shape:
                shape = tuple(engine.get_tensor_profile_shape(name, 0)[2])
            buffer = cuda.Buffer(shape, trt.nptype(engine.get_tensor_dtype(name)))
            (self._inputs if is_input else self._outputs)[name] = buffer
            self._context.set_tensor_address(name, buffer.device)
        self._stream, self._lock = cuda.Stream(), Lock()
        self._recording: cuda.Recording | None = None

    def __call__(self, inputs: Arrays) -> Arrays:
        with self._lock:
            cuda.call("cudaSetDevice", self._gpu)  # each thread has a current device of its own
            shapes = {name: each.shape for name, each in inputs.items()}
            shapes |= {name: b.array.shape for name, b in self._inputs.items() if name == "points"}
            if any(shapes[name] != each.array.shape for name, each in self._inputs.items()):
                self._recording = None
            for name, buffer in self._inputs.items():
                if self._recording is None:
                    if not self._context.set_input_shape(name, shapes[name]):
                        raise EngineError(f"the engine takes no {name} of {shapes[name]}")
                    buffer.reshape(shapes[name])
                buffer.fill(inputs[name])
            if self._recording is None:
                self._enqueue()  # a new shape brings work that cannot be recorded
                self._stream.wait()
                self._recording = cuda.Recording(self._stream, self._enqueue)
            self._recording.replay()
            self._stream.wait()
            return {name: buffer.array.copy() for name, buffer in self._outputs.items()}

    def _enqueue(self) -> None:
        for buffer in self._inputs.values():
            buffer.upload(self._stream)
        if not self._context.execute_async_v3(int(self._stream.handle)):
            raise EngineError("TensorRT could not run the engine; see its log")
        for buffer in self._outputs.values():
            buffer.download(self._stream)
