"""Running an exported file with ONNX Runtime."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from steadysight.scene.errors import InputError

FORMAT_VERSION = "1"
_PROVIDERS = {"cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}


def _onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read as the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def fold_constants(source: Path, target: Path) -> None:
    """Do once what every start would do. The basic level keeps to standard operators."""
    onnxruntime = _onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(source, options, [_PROVIDERS["cpu"]])


class Runtime:
    def __init__(
        self, model: Path | bytes, backend: str = "auto", threads: int | None = None
    ) -> None:
        onnxruntime = _onnxruntime()
        present = [
            name for name, p in _PROVIDERS.items() if p in onnxruntime.get_available_providers()
        ]
        if backend not in ("auto", *_PROVIDERS):
            raise InputError(f"unknown back end {backend!r}; choose auto, {', '.join(_PROVIDERS)}")
        if backend not in ("auto", *present):
            raise InputError("the cuda back end needs onnxruntime-gpu in place of onnxruntime")
        if threads is not None and threads < 1:
            raise InputError(f"threads must be 1 or more, not {threads}")
        if isinstance(model, Path) and not model.is_file():
            raise InputError(f"{model}: no such file")

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 3
        # Memory plans are kept for each input shape, and every scan has a length of its own.
        options.enable_mem_pattern = False
        wanted = present if backend == "auto" else [backend]
        try:
            self.session = onnxruntime.InferenceSession(
                model, options, [_PROVIDERS[name] for name in wanted]
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            source = model if isinstance(model, Path) else "the model"
            raise InputError(
                f"{source}: not a usable ONNX file ({str(error).splitlines()[0]})"
            ) from None
        self.backend = next(n for n, p in _PROVIDERS.items() if p in self.session.get_providers())
        if self.backend not in wanted:
            raise InputError("the cuda back end did not start; check the CUDA and cuDNN libraries")
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map
        self._names = [output.name for output in self.session.get_outputs()]

    def __call__(self, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        return dict(zip(self._names, self.session.run(None, inputs), strict=True))
