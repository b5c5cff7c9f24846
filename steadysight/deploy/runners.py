"""The back ends, each as a function from a graph's inputs to its outputs."""

import ctypes
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeAlias

from steadysight.deploy.runtime import (
    CUDA,
    TENSORRT,
    Arrays,
    Runtime,
    UnavailableError,
    require_provider,
)

Profile: TypeAlias = dict[str, Sequence[tuple[int, ...]]]  # least, usual and largest shape
# TF32 has 10 bits, which is 3 cm at 70 m. Lower precision is asked for in the file instead.
_CUDA_SETTINGS = {"use_tf32": "0"}


class Runner(Protocol):
    device: str  # "cpu" or "cuda"

    def __call__(self, inputs: Arrays) -> Arrays: ...


def has_gpu() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


def require(backend: str, fix: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise UnavailableError(f"the {backend} back end needs {module}; {fix}")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "steadysight")


def on_cuda(path: Path) -> Runner:
    require_provider(CUDA)
    return Runtime(path, providers={CUDA: _CUDA_SETTINGS})


def on_ort_tensorrt(path: Path, profile: Profile, key: str) -> Runner:
    """ONNX Runtime's cache goes by a graph's names and not its weights, hence a folder by `key`."""
    require_provider(TENSORRT)
    folder = cache_folder() / "onnxruntime" / key
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}
    for index, end in enumerate(("min", "opt", "max") if profile else ()):
        shapes = (f"{name}:{'x'.join(map(str, each[index]))}" for name, each in profile.items())
        settings[f"trt_profile_{end}_shapes"] = ",".join(shapes)
    return Runtime(path, providers={TENSORRT: settings, CUDA: _CUDA_SETTINGS})


def on_torch(path: Path, threads: int | None, profile: Profile, compiled: bool) -> Runner:
    require("torch", 'in a clone, run pip install ".[torch]"', "torch", "onnx")
    if compiled:
        require("torch-compiled", "install a build of torch for CUDA, on Linux", "triton")
    from steadysight.deploy.torch_runner import TorchRunner

    return TorchRunner(path, threads, profile, compiled)
