"""A crop from another viewpoint, and with stickers on it. Values are from 0 to 1."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from steadysight.signs.crops import SIDE

_STICKERS, _STICKER_HW = 4, (3, 7)  # together a sixth of the sign
_SIGN_RADIUS = 0.39 * SIDE


def viewed(crops: Tensor, rng: Generator, strength: float = 1.0) -> Tensor:
    """Turned, slanted, nearer or further, and in other light."""
    count = len(crops)
    turn, shear = rng.normal(0, 0.07 * strength, (2, count))
    across, down = np.exp(
        rng.normal(0, 0.07 * strength, count) + rng.normal(0, 0.04 * strength, (2, count))
    )
    right, lower = rng.normal(0, 0.05 * strength, (2, count))
    affine = np.array([[across, shear - turn, right], [turn, down, lower]]).transpose(2, 0, 1)
    grid = functional.affine_grid(crops.new_tensor(affine), list(crops.shape), align_corners=False)
    moved = functional.grid_sample(crops, grid, padding_mode="border", align_corners=False)
    light = np.exp(
        rng.normal(0, 0.2 * strength, (count, 1, 1, 1))
        + rng.normal(0, 0.04 * strength, (count, 3, 1, 1))
    )
    return (moved * crops.new_tensor(light)).clamp(0, 1)


def sign_mask() -> Tensor:
    """(SIDE, SIDE): 1 on the disc that a sign in GTSRB's framing fills."""
    offsets = torch.arange(SIDE) - (SIDE - 1) / 2
    return (torch.hypot(offsets[:, None], offsets) < _SIGN_RADIUS).float()


def sticker_masks(count: int, rng: Generator) -> Tensor:
    """(count, 1, SIDE, SIDE): a few rectangles, lying or upright, on the sign."""
    sizes = rng.permuted(np.tile(_STICKER_HW, (count, _STICKERS, 1)), axis=2)
    starts = (SIDE / 2 + rng.uniform(-0.65, 0.65, sizes.shape) * _SIGN_RADIUS - sizes / 2).round()
    inside = (np.arange(SIDE) >= starts[..., None]) & (
        np.arange(SIDE) < (starts + sizes)[..., None]
    )
    covered = (inside[:, :, 0, :, None] & inside[:, :, 1, None]).any(1, keepdims=True)
    return torch.from_numpy(covered).float() * sign_mask()
