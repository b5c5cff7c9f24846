"""Attacked crops to train on, and the losses that go with them. Values are from 0 to 1."""

from collections.abc import Callable

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from steadysight.attacks.descent import descend
from steadysight.attacks.regions import Box
from steadysight.signs.crops import NOT_A_SIGN, SIDE
from steadysight.signs.views import sticker_masks, viewed

Logits = Callable[[Tensor], Tensor]
_EPSILON, _MAX_OF_CONTRAST, _NOISE_STEPS = 8 / 255, 0.4, 2
_RENEWED, _TRIAL_STEPS, _MAX_AGE, _STICKER_STEP, _MOMENTUM = 2, 7, 50, 0.2, 0.6


def noised(logits: Logits, crops: Tensor, classes: Tensor) -> Tensor:
    """A dark crop gets less than the whole budget, which would erase it and teach nothing."""
    middle = crops[..., SIDE // 4 : -SIDE // 4, SIDE // 4 : -SIDE // 4]
    reach = (middle.std((1, 2, 3), keepdim=True) * _MAX_OF_CONTRAST).clamp(max=_EPSILON)

    def margin(pixels: Tensor, draw: int) -> Tensor:
        return -functional.cross_entropy(logits(pixels), classes).reshape(1, 1)

    start = crops + reach * (2 * torch.rand_like(crops) - 1) * 0.5
    return descend(margin, Box.around(crops, reach), start, _NOISE_STEPS, (1.0, 0.5), 0.0)


class Stickered:
    """Crops whose stickers improve for as long as they stay in the batch.

    Each takes one step on the gradient that trained the network, so a long attack costs no more
    than a short one (after Shafahi et al., 2019). Those that get nowhere make room for new ones.
    """

    def __init__(self, crops: Tensor, classes: Tensor, rng: Generator) -> None:
        self.rng, self._classes, self._crops = rng, classes.clone(), crops.clone()
        self._masks, self._push = sticker_masks(len(crops), rng), torch.zeros_like(crops)
        self._ages, self._harm = torch.zeros(2, len(crops))

    def views(self, crops: Tensor, classes: Tensor) -> Tensor:
        """Takes in a few of `crops` in place of old ones."""
        if (gradient := self._crops.grad) is not None:
            size = gradient.abs().mean((1, 2, 3), keepdim=True).clamp(min=1e-30)
            self._push = torch.lerp(gradient / size, self._push, _MOMENTUM)
        steps = _STICKER_STEP / (1 + self._ages[:, None, None, None] / _TRIAL_STEPS)
        pixels = (self._crops.detach() + steps * self._push.sign() * self._masks).clamp(0, 1)
        worth = self._harm + 100 * (self._ages < _TRIAL_STEPS) - 100 * (self._ages > _MAX_AGE)
        rows = worth.topk(_RENEWED, largest=False).indices
        pixels[rows], self._classes[rows] = crops[:_RENEWED], classes[:_RENEWED]
        self._masks[rows] = sticker_masks(_RENEWED, self.rng)
        self._push[rows], self._ages[rows] = 0, 0
        self._crops, self._ages = pixels.requires_grad_(), self._ages + 1
        return viewed(self._crops, self.rng, 0.6)

    def loss(self, logits: Tensor) -> Tensor:
        """To decline is as good as to be right, and far easier to make robust."""
        wrong = (functional.one_hot(self._classes, logits.shape[1]) == 0).float()
        wrong[:, NOT_A_SIGN] = 0
        losses = logits.logsumexp(1) - (logits - 1e4 * wrong).logsumexp(1)
        self._harm = torch.lerp(self._harm, (losses.detach() + 1e-6).log(), 0.4)
        return losses.mean()
