"""The models that transfer attacks are made on."""

from dataclasses import replace
from pathlib import Path

from steadysight.defences.switches import Defences
from steadysight.deploy import shipped
from steadysight.deploy.checkpoint import load_checkpoint, load_tensors
from steadysight.fusion.model import Model


def surrogate(checkpoint: Path | None = None) -> Model:
    """By default, a camera network that was trained apart from the shipped one."""
    model = load_checkpoint(checkpoint or shipped.CHECKPOINT).requires_grad_(False)
    if checkpoint is None:
        model.camera.load_state_dict(load_tensors(shipped.SURROGATE_CAMERA)[0])
    # Noise that outlasts random resizing also transfers better (Xie et al., 2019).
    model.defences = replace(Defences.none(), resize_pad=True)
    return model
