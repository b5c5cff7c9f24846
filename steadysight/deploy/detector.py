"""The public entry point: a frame in, a result out."""

import json
import secrets
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np

from steadysight.deploy import shipped
from steadysight.deploy.inputs import graph_inputs
from steadysight.deploy.results import Outputs, read_outputs
from steadysight.deploy.runtime import FORMAT_VERSION, Runtime
from steadysight.fusion.config import ModelConfig
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame
from steadysight.scene.result import MEMBERS, Result


class Detector:
    """Runs an exported model; by default, the shipped one.

    backend: "cpu", "cuda", or "auto" for the faster of those that is installed.
    threads: for the CPU; one to a core by default.
    min_score: boxes that score less are left out, and their returns become obstacles.
    member: "lidar", "early" or "late" reports that member's boxes in place of the joint vote.
    seed: picks dropout masks. "secret" draws a fresh one, that no attacker knows, for each frame.
    """

    def __init__(
        self,
        model: str | PathLike[str] | None = None,
        backend: str = "auto",
        threads: int | None = None,
        min_score: float = 0.3,
        member: str | None = None,
        seed: int | Literal["secret"] = 0,
    ) -> None:
        if not 0 <= min_score <= 1:
            raise InputError(f"min_score must be from 0 to 1, not {min_score}")
        if member not in (None, *MEMBERS):
            raise InputError(f"unknown member {member!r}; choose {', '.join(MEMBERS)}")
        if seed != "secret" and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**31):
            raise InputError(
                f'seed must be "secret" or a whole number from 0 to 2**31 - 1, not {seed!r}'
            )
        path = shipped.MODEL if model is None else Path(model)
        self._runtime = Runtime(path, backend, threads)
        metadata = self._runtime.metadata
        if metadata.get("format_version") != FORMAT_VERSION or "config" not in metadata:
            raise InputError(f"{path}: not a steadysight model of format {FORMAT_VERSION}")
        self.config = ModelConfig.from_dict(json.loads(metadata["config"]))
        self.defences: dict[str, bool] = json.loads(metadata["defences"])
        self.backend = self._runtime.backend
        self.min_score, self.member, self.seed = min_score, member, seed

    def __call__(self, frame: Frame) -> Result:
        return self.read(self.outputs(frame), frame, self.min_score, self.member)

    def outputs(self, frame: Frame) -> Outputs:
        """The graph's own arrays, which can be read at several cuts for the price of one run."""
        seed = secrets.randbits(31) if self.seed == "secret" else self.seed
        return self._runtime(graph_inputs(frame, self.config.image_hw, seed))

    def read(self, outputs: Outputs, frame: Frame, min_score: float, member: str | None) -> Result:
        classes, half_view_deg = np.array(self.config.classes), self.config.grid.half_view_deg
        return read_outputs(outputs, frame, classes, half_view_deg, min_score, member)
