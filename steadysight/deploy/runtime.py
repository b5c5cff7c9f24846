"""Running an ONNX file with ONNX Runtime."""

import json
import os
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

from steadysight.scene.errors import InputError

Arrays: TypeAlias = dict[str, NDArray[Any]]
FORMAT_VERSION = "1"
CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
_GPU_WHEEL = "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"


class UnavailableError(InputError):
    """A back end cannot run here. The message names the fix."""


def _onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read as the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _options(level: str = "ORT_ENABLE_ALL") -> Any:
    options = _onnxruntime().SessionOptions()
    options.graph_optimization_level = getattr(_onnxruntime().GraphOptimizationLevel, level)
    options.log_severity_level = 3
    return options


def _session(model: Path | bytes, options: Any, providers: Mapping[str, Any]) -> Any:
    if isinstance(model, Path) and not model.is_file():
        raise InputError(f"{model}: no such file")
    try:
        return _onnxruntime().InferenceSession(
            model, options, list(providers.items()), enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        source, cause = (
            model if isinstance(model, Path) else "the model",
            str(error).splitlines()[0],
        )
        if CPU not in providers:
            raise UnavailableError(
                f"{next(iter(providers))} did not start on {source}; check the driver and the "
                f"CUDA, cuDNN and TensorRT libraries ({cause})"
            ) from None
        raise InputError(f"{source}: not a usable ONNX file ({cause})") from None


def fold_constants(source: Path, target: Path) -> None:
    """Do once what every start would do. The basic level keeps to standard operators."""
    options = _options("ORT_ENABLE_BASIC")
    options.optimized_model_filepath = str(target)
    _session(source, options, {CPU: {}})


def read_metadata(model: Path) -> dict[str, str]:
    session = _session(model, _options("ORT_DISABLE_ALL"), {CPU: {}})
    return dict(session.get_modelmeta().custom_metadata_map)


def require_provider(name: str) -> None:
    installed = {each.name for each in metadata.distributions()}
    if {"onnxruntime", "onnxruntime-gpu"} <= {each.replace("_", "-") for each in installed}:
        raise UnavailableError(
            f"onnxruntime and onnxruntime-gpu lie over each other; run: {_GPU_WHEEL}"
        )
    if name not in _onnxruntime().get_available_providers():
        raise UnavailableError(f"this ONNX Runtime has no {name}; run: {_GPU_WHEEL}")


class Runtime:
    """`providers` are ONNX Runtime's, best first, with their settings."""

    def __init__(
        self,
        model: Path | bytes,
        threads: int | None = None,
        providers: Mapping[str, Any] | None = None,
    ) -> None:
        providers = providers or {CPU: {}}
        options = _options()
        options.intra_op_num_threads = threads or 0
        self._session = _session(model, options, providers)
        if (first := next(iter(providers))) not in self._session.get_providers():
            raise UnavailableError(
                f"{first} did not start; check the driver, CUDA, cuDNN and TensorRT"
            )
        self.device = "cpu" if first == CPU else "cuda"
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._names, self._session.run(None, inputs), strict=True))


def open_network(path: Path, task: str, threads: int | None) -> tuple[Runtime, dict[str, Any]]:
    """One of the small networks, and its settings."""
    runtime = Runtime(path, threads)
    if (runtime.metadata.get("format_version"), runtime.metadata.get("task")) != (
        FORMAT_VERSION,
        task,
    ):
        raise InputError(f"{path}: not a steadysight model for {task}, of format {FORMAT_VERSION}")
    return runtime, json.loads(runtime.metadata["settings"])
