"""What a centre heat map should say, and the loss for it. The LiDAR and the camera share both."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from steadysight.scene.arrays import Floats, Ints


class HeatTargets(NamedTuple):
    heat: Floats  # (classes, H, W) 1 at each centre, and falling away from it
    owner: Ints  # (H/2, W/2) the object whose box a feature cell should give
    weight: Floats  # (H/2, W/2) how much that matters; each object's cells sum to about 1


def heat_targets(
    shape: tuple[int, int, int], centres: Floats, spreads: Floats, classes: Ints
) -> HeatTargets:
    """`centres` and `spreads` are (B, 2) rows and columns, in cells of a (classes, H, W) map."""
    _, height, width = shape
    inside = np.flatnonzero(((centres >= 0) & (centres < (height, width))).all(1))
    heat = np.zeros(shape, np.float32)
    owner = np.zeros((height // 2, width // 2), np.int64)
    weight, claim = np.zeros((2, height // 2, width // 2), np.float32)

    def bell(centre: Floats, spread: Floats, step: int) -> Floats:
        rows = (np.arange(step / 2, height, step) - centre[0]) / spread[0]
        columns = (np.arange(step / 2, width, step) - centre[1]) / spread[1]
        return np.outer(np.exp(-(rows**2) / 2), np.exp(-(columns**2) / 2))

    for index in inside:
        fine = bell(centres[index], spreads[index], 1)
        heat[classes[index]] = np.maximum(heat[classes[index]], fine / fine.max())
        coarse = bell(centres[index], np.maximum(spreads[index], 1.2), 2)
        won = (coarse > claim) & (coarse > 0.1)
        owner[won], claim[won], weight[won] = index, coarse[won], (coarse / coarse.sum())[won]
    return HeatTargets(heat, owner, weight)


def heat_loss(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """CenterNet's focal loss. Where `known` is 0, a detection is not called a mistake."""
    centre = (target == 1).float()
    chance = logits.sigmoid()
    missed = -centre * (1 - chance) ** 2 * functional.logsigmoid(logits)
    invented = -known * (1 - target) ** 4 * chance**2 * functional.logsigmoid(-logits)
    return (missed + invented).sum() / torch.clamp(centre.sum(), min=len(logits))
