"""Checkpoints: safetensors, with the model's configuration and a format version as metadata."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from steadysight.fusion.config import ModelConfig
from steadysight.fusion.model import Model
from steadysight.scene.errors import InputError
from steadysight.scene.files import write_atomically

FORMAT_VERSION = "1"


def save_tensors(path: Path, tensors: dict[str, Tensor], **metadata: str) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, save(plain, {"format_version": FORMAT_VERSION, **metadata}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: not a readable safetensors file ({error})") from None
    if metadata.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path}: not a steadysight checkpoint of format {FORMAT_VERSION}")
    return tensors, metadata


def save_checkpoint(path: Path, model: Model) -> None:
    save_tensors(path, model.state_dict(), config=json.dumps(asdict(model.config)))


def load_checkpoint(path: Path) -> Model:
    tensors, metadata = load_tensors(path)
    if "config" not in metadata:
        raise InputError(f"{path}: one stage of a run, not a whole model; use model.safetensors")
    model = Model(ModelConfig.from_dict(json.loads(metadata["config"])))
    if odd := sorted(tensors.keys() ^ model.state_dict().keys()):
        raise InputError(f"{path}: its tensors are not this model's, from {odd[0]} on")
    model.load_state_dict(tensors)
    return model.eval()
