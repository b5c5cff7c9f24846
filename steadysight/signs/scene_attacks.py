"""Noise and weather against the segmentation, and a patch that makes signs go unfound."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from steadysight.attacks.descent import descend, pgd
from steadysight.attacks.patches import pasted
from steadysight.attacks.regions import Box
from steadysight.camera.image_net import resize
from steadysight.corruptions import imaging
from steadysight.corruptions.catalogue import CORRUPTIONS, corrupt
from steadysight.data.images import read_image
from steadysight.data.segmentation import SegmentedImage
from steadysight.defences.image_purification import resample
from steadysight.fusion.model import Model
from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame
from steadysight.scene.segments import VOID
from steadysight.signs.crops import SIGN_SEGMENT
from steadysight.signs.scenes import Harm, labelled_signs

PATCH_SHARE = 0.3  # of each sign's rectangle
_SEED = torch.zeros(1, dtype=torch.int64)  # the detector's default, which the attacker knows


def _logits(model: Model, image: Tensor) -> Tensor:
    """Through the image's defences, for an (H, W, 3) image from 0 to 255."""
    rgb, warp = model.purified(resize(image[None], model.config.image_hw), _SEED)
    return resample(model.camera(rgb).segments, warp.undone())


def _coarse(truth: Pixels, logits: Tensor) -> Tensor:
    cells: Tensor = functional.interpolate(
        torch.tensor(truth)[None, None], logits.shape[2:], mode="nearest-exact"
    )
    return cells[0].long()


def _as_image(values: Tensor) -> Pixels:
    return values.detach().round().clamp(0, 255).byte().numpy()


def noise(model: Model, levels: float) -> Harm:
    def harm(image: Pixels, truth: Pixels) -> Pixels:
        def margin(x: Tensor, draw: int) -> Tensor:
            logits = _logits(model, x * 255)
            cells = _coarse(truth, logits)
            errors = functional.cross_entropy(logits, cells, ignore_index=VOID, reduction="none")
            return (-errors).exp().mean().reshape(1, 1)  # so that cells already wrong are let be

        return _as_image(pgd(margin, torch.tensor(image) / 255, levels / 255, 10) * 255)

    return harm


def weather(kind: str, severity: int) -> Harm:
    def harm(image: Pixels, truth: Pixels) -> Pixels:
        if kind == "fog":  # these images have no scan, so a flat road gives the depth
            return imaging.haze(
                image, np.geomspace([60], [5], 8), CORRUPTIONS[kind].levels[severity - 1]
            )
        changed = corrupt(Frame(np.zeros((0, 4)), image), kind, severity).image
        assert changed is not None
        return changed

    return harm


def _on_signs(image: Pixels, signs: Floats, patch: Tensor, rng: Generator) -> Tensor:
    canvas = torch.tensor(image).float()
    for rectangle in signs:
        canvas = pasted(canvas, patch, rectangle, PATCH_SHARE, rng)
    return canvas


def sign_patch(model: Model, fit_on: Sequence[SegmentedImage], steps: int) -> Harm:
    """One patch for all signs, fitted on other images. With no steps, it is plain noise."""
    scenes = [(s, signs) for s in fit_on if len(signs := labelled_signs(s.segments()))]
    if not scenes:
        raise InputError("no image to fit the patch on has a sign")
    rng = np.random.default_rng(0)

    def margin(patch: Tensor, draw: int) -> Tensor:
        source, signs = scenes[rng.integers(len(scenes))]
        logits = _logits(model, _on_signs(read_image(source.image_path), signs, patch, rng))
        cells = _coarse(source.segments(), logits) == SIGN_SEGMENT
        return (logits.softmax(1)[:, SIGN_SEGMENT] * cells).sum().reshape(1, 1)

    start = torch.tensor(rng.random((3, 12, 12)), dtype=torch.float32)
    patch = descend(margin, Box.around(start * 0 + 0.5, 0.5), start, steps, (0.3, 0.03), 0.9)
    return lambda image, truth: _as_image(_on_signs(image, labelled_signs(truth), patch, rng))
