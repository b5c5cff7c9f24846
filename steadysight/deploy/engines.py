"""Building TensorRT engines, and keeping those that pass their check."""

import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from steadysight.deploy.runners import Profile, Runner, cache_folder, require
from steadysight.scene.errors import InputError
from steadysight.scene.files import write_atomically

_FORMAT_VERSION = 1  # of the way that engines are built


class EngineError(InputError):
    """TensorRT could not build, load or run an engine."""


def model_key(path: Path, profile: Profile) -> str:
    settings = repr((_FORMAT_VERSION, profile)).encode()
    return hashlib.sha256(path.read_bytes() + settings).hexdigest()[:20]


def build_engine(trt: ModuleType, path: Path, profile: Profile, summary: str = "") -> bytes:
    """Strongly typed, so that precision is the file's own in TensorRT 10 and 11 alike."""
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(path.read_bytes()):
        raise EngineError(f"{path}: TensorRT cannot read it ({parser.get_error(0).desc()})")
    network.name = summary or path.stem  # an engine keeps this, and no other metadata
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)
    if profile:
        shapes = builder.create_optimization_profile()
        for name, (least, usual, largest) in profile.items():
            shapes.set_shape(name, least, usual, largest)
        config.add_optimization_profile(shapes)
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise EngineError(f"{path}: TensorRT {trt.__version__} could not build it; see its log")
    return bytes(plan)


def checked_engine(
    path: Path, profile: Profile, summary: str, check: Callable[[Runner, str], None]
) -> tuple[Path, Runner]:
    """An engine reaches the cache only after `check` has passed on this kind of GPU."""
    require("tensorrt", "JetPack has it; elsewhere, run pip install tensorrt", "tensorrt")
    require("tensorrt", 'in a clone, run pip install ".[gpu]"', "cuda", "cuda.bindings")
    import tensorrt

    from steadysight.deploy.cuda import gpu_name
    from steadysight.deploy.tensorrt_runner import TensorRtRunner

    if int(tensorrt.__version__.split(".")[0]) < 10:
        raise EngineError(f"TensorRT {tensorrt.__version__} is too old; 10.3 or later is needed")
    name = f"{model_key(path, profile)}-{tensorrt.__version__}-{gpu_name()}"
    cached = cache_folder() / (re.sub(r"[^\w.]+", "-", name) + ".engine")
    if cached.exists():
        try:
            return cached, TensorRtRunner(tensorrt, cached.read_bytes())
        except EngineError:
            print(f"{cached} does not load, so it is built again", file=sys.stderr)
    print(f"building a TensorRT engine for {path.name}; this takes minutes, once", file=sys.stderr)
    plan = build_engine(tensorrt, path, profile, summary)
    runner = TensorRtRunner(tensorrt, plan)
    check(runner, "the TensorRT engine")
    write_atomically(cached, plan)
    return cached, runner
