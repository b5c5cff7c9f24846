"""The weights that a run starts from."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from steadysight.camera.backbone import PRETRAINED
from steadysight.deploy import shipped
from steadysight.deploy.checkpoint import load_checkpoint
from steadysight.fusion.model import LIDAR_BRANCH, Model
from steadysight.training.recipe import Recipe

# Layers whose last rows belong to one class each, and how many rows that is.
_ROWS_PER_CLASS = {"heat.conv": 4, "output": 1}
_FIRST_NOISE = 0.25


def parent_of(init: str | None) -> Model | None:
    if init is None or init == "random":
        return None
    return load_checkpoint(shipped.CHECKPOINT if init == "shipped" else Path(init))


def starting_model(recipe: Recipe, with_camera: bool) -> Model:
    torch.manual_seed(recipe.seed)
    model = Model(recipe.model)
    if (parent := parent_of(recipe.init)) is not None:
        inherit(model, parent)
    elif recipe.init is None and with_camera:
        weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        model.camera.backbone.load_pretrained(weights)
    for name, weight in model.refiners.named_parameters():
        if name.endswith("noise") and "noise_injection" in recipe.hardening and not weight.any():
            torch.nn.init.constant_(weight, _FIRST_NOISE)
    return model


@torch.no_grad()
def inherit(model: Model, parent: Model) -> None:
    """Copy weights. A class inherits from the parent's class of that name, if any.

    With another encoder, the whole LiDAR branch starts afresh.
    """
    old = [name.lower() for name in parent.config.classes]
    new = [name.lower() for name in model.config.classes]
    source = parent.state_dict()
    for key, weight in model.state_dict().items():
        if key.startswith(LIDAR_BRANCH) and model.config.encoder != parent.config.encoder:
            continue
        layer = key.rpartition(".")[0]
        rows = next((n for name, n in _ROWS_PER_CLASS.items() if layer.endswith(f".{name}")), 0)
        if not rows:
            weight.copy_(source[key])
            continue
        shared = len(weight) - rows * len(new)
        weight[:shared] = source[key][:shared]
        for number, name in enumerate(new):
            if name in old:
                start = shared + rows * old.index(name)
                weight[shared + rows * number :][:rows] = source[key][start : start + rows]
