"""Choosing a back end."""

import warnings
from collections.abc import Callable
from pathlib import Path

from steadysight.deploy import runners
from steadysight.deploy.engines import checked_engine, model_key
from steadysight.deploy.runners import Profile, Runner
from steadysight.deploy.runtime import Runtime, UnavailableError
from steadysight.scene.errors import InputError

_AUTOMATIC = ("tensorrt", "ort-tensorrt", "cuda", "torch")  # the fastest first, on a GPU
BACKENDS = (*_AUTOMATIC, "torch-compiled", "cpu")


def open_backend(
    name: str,
    path: Path,
    threads: int | None,
    profile: Profile,
    check: Callable[[Runner, str], None],
    summary: str = "",
) -> Runner:
    """`check(runner, who)` raises if a runner on a GPU is wrong."""
    if name == "cpu":
        return Runtime(path, threads)
    if name == "tensorrt":
        return checked_engine(path, profile, summary, check)[1]
    if name in ("torch", "torch-compiled"):
        runner = runners.on_torch(path, threads, profile, name != "torch")
    elif name == "cuda":
        runner = runners.on_cuda(path)
    else:
        runner = runners.on_ort_tensorrt(path, profile, model_key(path, profile))
    if runner.device != "cpu":
        check(runner, f"the {name} back end")
    return runner


def fastest(open_named: Callable[[str], Runner]) -> tuple[str, Runner]:
    """The first that starts. Passing over one that is installed, or over a GPU, is told."""
    reasons = []
    for name in _AUTOMATIC:
        try:
            if (runner := open_named(name)).device != "cpu":
                return name, runner
        except UnavailableError as error:
            reasons.append(str(error))
        except InputError as error:
            warnings.warn(f"passing over the {name} back end: {error}", stacklevel=3)
    warnings.warn(f"there is a GPU, but the CPU is used: {'; '.join(reasons[:1])}", stacklevel=3)
    return "cpu", open_named("cpu")
