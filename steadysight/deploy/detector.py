"""The public entry point: a frame in, a result out."""

import secrets
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np

from steadysight.deploy import shipped
from steadysight.deploy.backends import BACKENDS, fastest, open_backend
from steadysight.deploy.inputs import graph_inputs, padded, rounded_up
from steadysight.deploy.model_file import ModelFile
from steadysight.deploy.results import read_outputs
from steadysight.deploy.runners import Runner, has_gpu
from steadysight.deploy.runtime import Arrays, Runtime, read_metadata
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame
from steadysight.scene.result import MEMBERS, Result

DEFAULT_MAX_POINTS = 2**18  # one turn of a 128-beam sensor


class Detector:
    """Runs an exported model; by default, the shipped one. Several threads may call it at once.

    backend: "tensorrt", "ort-tensorrt", "cuda", "torch", "torch-compiled", "cpu", or "auto" for the
        fastest here that torch need not compile.
    threads: for the CPU; one to a core by default.
    min_score: boxes that score less are left out, and their returns become obstacles.
    member: "lidar", "early" or "late" reports that member's boxes in place of the joint vote.
    seed: picks dropout masks. "secret" draws a fresh one, that no attacker knows, for each frame.
    max_points: on a GPU, every scan is padded to this length, and a longer one is refused.
    """

    def __init__(
        self,
        model: str | PathLike[str] | None = None,
        backend: str = "auto",
        threads: int | None = None,
        min_score: float = 0.3,
        member: str | None = None,
        seed: int | Literal["secret"] = 0,
        max_points: int = DEFAULT_MAX_POINTS,
    ) -> None:
        if not 0 <= min_score <= 1:
            raise InputError(f"min_score must be from 0 to 1, not {min_score}")
        if member not in (None, *MEMBERS):
            raise InputError(f"unknown member {member!r}; choose {', '.join(MEMBERS)}")
        if seed != "secret" and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**31):
            raise InputError(
                f'seed must be "secret" or a whole number from 0 to 2**31 - 1, not {seed!r}'
            )
        if backend not in ("auto", *BACKENDS):
            raise InputError(f"unknown back end {backend!r}; choose auto, {', '.join(BACKENDS)}")
        if threads is not None and threads < 1:
            raise InputError(f"threads must be 1 or more, not {threads}")
        path = shipped.MODEL if model is None else Path(model)
        self._runner: Runner
        if backend == "cpu" or (backend == "auto" and not has_gpu()):
            runtime = Runtime(path, threads)
            backend, self._runner, file = "cpu", runtime, ModelFile.of(path, runtime.metadata)
        else:
            file = ModelFile.of(path, read_metadata(path))
            start = partial(
                open_backend,
                path=path,
                threads=threads,
                profile=file.profile(max_points),
                check=partial(file.check, max_points),
                summary=file.summary,
            )
            backend, self._runner = (
                fastest(start) if backend == "auto" else (backend, start(backend))
            )
        self.backend, self.device, self.max_points = backend, self._runner.device, max_points
        self.config, self.defences, self.precision = file.config, file.defences, file.precision
        self.min_score, self.member, self.seed = min_score, member, seed

    def __call__(self, frame: Frame) -> Result:
        return self.read(self.outputs(frame), frame, self.min_score, self.member)

    def outputs(self, frame: Frame) -> Arrays:
        """The graph's own arrays, which can be read at several cuts for the price of one run."""
        seed = secrets.randbits(31) if self.seed == "secret" else self.seed
        inputs = graph_inputs(frame, self.config, seed)
        count = len(inputs["points"])
        if self.device != "cpu" and count > self.max_points:
            raise InputError(
                f"the scan has {count:,} points, and the {self.backend} back end was started with "
                f"room for {self.max_points:,}; raise max_points (--max-points)"
            )
        if isinstance(self._runner, Runtime):  # the others pad in buffers of their own
            length = rounded_up(count) if self.device == "cpu" else self.max_points
            inputs["points"] = padded(inputs["points"], length)
        return self._runner(inputs)

    def read(self, outputs: Arrays, frame: Frame, min_score: float, member: str | None) -> Result:
        classes, half_view_deg = np.array(self.config.classes), self.config.grid.half_view_deg
        return read_outputs(outputs, frame, classes, half_view_deg, min_score, member)
