"""Checkpoints: safetensors, with the model's configuration and a format version as metadata."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from steadysight.deploy import shipped
from steadysight.fusion.config import ModelConfig
from steadysight.fusion.model import LIDAR_BRANCH, Model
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


def load_shipped(encoder: str | None = None) -> Model:
    """The two shipped LiDAR branches were trained apart, and share the camera's."""
    model = load_checkpoint(shipped.CHECKPOINT)
    if encoder in (None, model.config.encoder):
        return model
    shared = {k: v for k, v in model.state_dict().items() if not k.startswith(LIDAR_BRANCH)}
    model = Model(replace(model.config, encoder="sparse"))
    model.load_state_dict(shared | load_tensors(shipped.SPARSE_LIDAR)[0])
    return model.eval()
