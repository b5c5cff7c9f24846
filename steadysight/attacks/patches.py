"""One patch for every scene, trained over size, angle, place, light and noise."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from steadysight.attacks.attempt import Attempt
from steadysight.attacks.descent import descend
from steadysight.attacks.regions import Box
from steadysight.attacks.victims import changed
from steadysight.scene.arrays import Floats
from steadysight.scene.frame import Frame

_PATCH_HW = (24, 32)  # a distant car has no room for finer detail
_MAX_TURN_RAD = 0.12


def pasted(image: Tensor, patch: Tensor, rectangle: Floats, share: float, rng: Generator) -> Tensor:
    """An (H, W, 3) image, 0 to 255, with a (3, h, w) patch on at most `share` of `rectangle`."""
    left, top = np.ceil(rectangle[:2]).clip(0).astype(int)
    right, bottom = np.minimum(rectangle[2:], image.shape[1::-1]).astype(int)
    height, width = bottom - top, right - left
    side = share**0.5 * rng.uniform(0.9, 1.0)
    turn = rng.uniform(-_MAX_TURN_RAD, _MAX_TURN_RAD)
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) / side
    offset = rotation @ rng.uniform(-0.2, 0.2, 2) * (1 - side)
    affine = patch.new_tensor(np.column_stack([rotation, offset]))
    grid = functional.affine_grid(affine[None], [1, 3, height, width], align_corners=False)
    colours = functional.grid_sample(patch[None], grid, padding_mode="border", align_corners=False)
    colours = colours[0].permute(1, 2, 0) * rng.uniform(0.8, 1.05) + rng.normal(0, 0.03)
    colours = (colours + patch.new_tensor(rng.normal(0, 0.02, colours.shape))).clamp(0, 1)
    # Ranked and not cut at the edge, so that rounding to pixels cannot pass the share.
    outside = grid[0].abs().amax(2)
    limit = outside.flatten().kthvalue(max(int(share * height * width), 1)).values.clamp(max=1)
    new = image.clone()
    new[top:bottom, left:right] = torch.where(
        (outside < limit)[..., None], colours * 255, image[top:bottom, left:right]
    )
    return new


class Patch:
    def plain(self, attempt: Attempt, share: float) -> Tensor:
        """The control: noise of the same size."""
        rng = np.random.default_rng(attempt.attacker.seed)
        return torch.tensor(rng.random((3, *_PATCH_HW)), dtype=torch.float32)

    def fit(self, attempts: Sequence[Attempt], share: float) -> Tensor:
        attacker = attempts[0].attacker

        def margins(patch: Tensor, draw: int) -> Tensor:
            rng = np.random.default_rng([attacker.seed, draw])
            attempt = attempts[int(rng.integers(len(attempts)))]
            image = pasted(attempt.pixels * 255, patch, attempt.goal.rectangle, share, rng)
            return attempt.margins(None, image, draw)

        grey = torch.full((3, *_PATCH_HW), 0.5)
        return descend(margins, Box.around(grey, 0.5), grey, attacker.steps(240), (0.3, 0.03), 0.9)

    def apply(self, attempt: Attempt, share: float, patch: Tensor) -> Frame:
        image = pasted(attempt.pixels * 255, patch, attempt.goal.rectangle, share, attempt.rng())
        return changed(attempt.frame, image=image)
