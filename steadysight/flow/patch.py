"""The patch attack and the zero-flow test of Ranjan et al. (2019), for any flow model in torch.

A model takes two (B, 3, H, W) RGB images, from 0 to 1, and gives (B, 2, H, W) flow in pixels.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from steadysight.attacks.descent import descend
from steadysight.attacks.patches import pasted
from steadysight.attacks.regions import Box
from steadysight.flow.estimator import BLOCK, Flow
from steadysight.flow.networks import FlowNet
from steadysight.scene.arrays import Bools, Floats, Pixels

Model = Callable[[Tensor, Tensor], Tensor]
IMAGE_SHARE = 0.0099
_SIDE, _FIT_HW, _FIT_ROOM = 64, (192, 320), 1.15  # the last leaves room for the patch to turn


class OnColour(nn.Module):
    """One of our networks, as such a model."""

    def __init__(self, network: FlowNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        height, width = first.shape[2:]
        luma = first.new_tensor([0.299, 0.587, 0.114])[:, None, None] * 255
        more = (0, -width % BLOCK, 0, -height % BLOCK)
        pair = (
            functional.pad((each * luma).sum(1, keepdim=True), more, "replicate")
            for each in (first, second)
        )
        flow: Tensor = self.network(*pair)[0]
        return flow[..., :height, :width]


def _batch(image: Tensor) -> Tensor:
    return image.permute(2, 0, 1)[None] / 255


def on_arrays(model: Model) -> Flow:
    @torch.no_grad()
    def flow(first: Pixels, second: Pixels) -> Floats:
        return (
            model(*(_batch(torch.tensor(each)) for each in (first, second)))[0]
            .permute(1, 2, 0)
            .numpy()
        )

    return flow


def _stuck_on(
    images: Sequence[Tensor], patch: Tensor, area_px: float, rng: Generator
) -> list[Tensor]:
    """At one random place in both images, as on something that moves with the camera."""
    size_wh = np.array(images[0].shape[1::-1])
    side = min(area_px**0.5 * _FIT_ROOM, size_wh.min() - 2)
    corner, seed = rng.random(2) * (size_wh - side - 1), rng.integers(2**31)
    rectangle = np.append(corner, corner + side)
    return [
        pasted(each, patch, rectangle, _FIT_ROOM**-2, np.random.default_rng(seed))
        for each in images
    ]


def patched(
    first: Pixels, second: Pixels, patch: Tensor, rng: Generator
) -> tuple[Pixels, Pixels, Bools]:
    """Both images, and where the patch is."""
    area_px = IMAGE_SHARE * first.shape[0] * first.shape[1]
    images = [torch.tensor(each).float() for each in (first, second)]
    *pair, marks = _stuck_on([*images, images[0] * 0 - 1], patch, area_px, rng)
    ours, theirs = (each.round().byte().numpy() for each in pair)
    return ours, theirs, marks[..., 0].numpy() >= 0


def fit_patch(model: Model, pairs: Sequence[tuple[Pixels, Pixels]], steps: int) -> Tensor:
    """A (3, 64, 64) patch that turns the model's own flow round. With no steps, it is noise."""
    rng = np.random.default_rng(0)
    with tqdm(desc="fitting", total=steps, leave=False, disable=None) as bar:

        def margin(patch: Tensor, draw: int) -> Tensor:
            pair = pairs[int(rng.integers(len(pairs)))]
            top, left = (rng.random(2) * np.subtract(pair[0].shape[:2], _FIT_HW).clip(0)).astype(
                int
            )
            images = [
                torch.tensor(each[top:, left:][: _FIT_HW[0], : _FIT_HW[1]]).float() for each in pair
            ]
            with torch.no_grad():
                clean = model(*map(_batch, images))
            attacked = model(
                *map(_batch, _stuck_on(images, patch, IMAGE_SHARE * pair[0][..., 0].size, rng))
            )
            bar.update()
            return functional.cosine_similarity(attacked, clean, eps=0.1).mean().reshape(1, 1)

        start = torch.tensor(rng.random((3, _SIDE, _SIDE)), dtype=torch.float32)
        return descend(margin, Box.around(start * 0 + 0.5, 0.5), start, steps, (0.3, 0.05), 0.9)


class ZeroFlow(NamedTuple):
    clean_px: float  # the mean flow between two identical frames
    patched_px: float
    layers: dict[
        str, tuple[float, float]
    ]  # each one's mean size of output, without the patch and with


def zero_flow(model: Model, image: Pixels, patch: Tensor) -> ZeroFlow:
    """Layers are given for a `torch.nn.Module`; one that is used several times, as the mean."""
    sizes: dict[str, list[float]] = {}

    def recorder(name: str) -> Callable[..., None]:
        def record(module: nn.Module, inputs: object, output: object) -> None:
            if isinstance(output, Tensor):
                sizes.setdefault(name, []).append(float(output.float().abs().mean()))

        return record

    modules = model.named_modules() if isinstance(model, nn.Module) else ()
    hooks = [
        each.register_forward_hook(recorder(name))
        for name, each in modules
        if list(each.parameters(False))
    ]
    flows, means = [], []
    try:
        for frame in (image, patched(image, image, patch, np.random.default_rng(0))[0]):
            flows.append(float(np.linalg.norm(on_arrays(model)(frame, frame), axis=2).mean()))
            means.append({name: float(np.mean(values)) for name, values in sizes.items()})
            sizes.clear()
    finally:
        for hook in hooks:
            hook.remove()
    return ZeroFlow(
        flows[0], flows[1], {name: (size, means[1][name]) for name, size in means[0].items()}
    )
