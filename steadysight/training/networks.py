"""Training one of the small networks, with the detector's loop."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor

from steadysight.deploy.checkpoint import FORMAT_VERSION
from steadysight.deploy.networks import Network, publish
from steadysight.scene.errors import InputError
from steadysight.scene.files import read_json, write_json
from steadysight.training.loop import run_stage


@dataclass(frozen=True)
class _Stage:
    module: Network
    step: Callable[[Generator], dict[str, Tensor]]

    def losses(self, rng: Generator) -> Iterator[dict[str, Tensor]]:
        while True:
            yield self.step(rng)


def claim_folder(folder: Path, settings: dict[str, Any]) -> None:
    """A run carries on only in a folder that was begun with the same settings."""
    path = folder / "config.json"
    wanted = json.loads(json.dumps({"format_version": FORMAT_VERSION, **settings}))
    if path.exists() and read_json(path) != wanted:
        raise InputError(
            f"{path}: that folder holds a run with other settings; choose another --out"
        )
    write_json(path, wanted)


def train_network(
    network: Network,
    step: Callable[[Generator], dict[str, Tensor]],
    folder: Path,
    steps: int,
    learning_rate: float,
    about: dict[str, Any],
) -> Path:
    """`step` gives one batch's losses. Returns the ONNX file, beside which is a checkpoint."""
    if steps < 1:
        raise InputError(f"steps must be 1 or more, not {steps}")
    claim_folder(folder, {**network.settings, **about, "steps": steps})
    network.to(memory_format=torch.channels_last)
    run_stage(_Stage(network, step), folder / "state.safetensors", steps, learning_rate, 0)
    publish(network, folder / "model")
    return folder / "model.onnx"
