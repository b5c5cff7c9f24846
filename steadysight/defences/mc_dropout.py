"""Monte Carlo dropout in one pass.

Exported dropout is constant and TensorRT ignores random seeds, so the graph holds a bank of random
numbers and the `seed` input picks from it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from steadysight.lidar.refiner import DROPOUT, EMBEDDING, Estimate

_BANK_ROWS = 251  # a prime, so that any stride visits different rows


class RandomBank(nn.Module):
    uniform: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("uniform", torch.rand(_BANK_ROWS, EMBEDDING))

    def rows(self, seed: Tensor, count: int) -> Tensor:
        """(count, EMBEDDING) from 0 to 1. There are 251 x 250 different draws."""
        first, stride = seed % _BANK_ROWS, seed % (_BANK_ROWS - 1) + 1
        return self.uniform[(first + stride * torch.arange(count, device=seed.device)) % _BANK_ROWS]


def dropout_masks(uniform: Tensor, noise: Tensor | float = 0.0) -> Tensor:
    """What is kept is also scaled at random, with a spread of `noise` for each feature."""
    unit_spread = ((uniform - DROPOUT) / (1 - DROPOUT) - 0.5) * 12**0.5
    return (uniform >= DROPOUT).float() / (1 - DROPOUT) * (1 + noise * unit_spread)


class Consensus(NamedTuple):
    correction: Tensor  # (K, 7)
    variance: Tensor  # (K, 7) learned noise, plus the scatter of the samples
    quality: Tensor  # (K,) logit
    forward: Tensor  # (K,) logit
    class_chances: Tensor  # (samples, K, classes + 1), the last being "nothing there"


def consensus(estimates: Sequence[Estimate]) -> Consensus:
    """Pool several refiners' (samples, K, ...) estimates; a surer sample counts more."""
    samples = Estimate(*(torch.cat(parts) for parts in zip(*estimates, strict=True)))
    noise = laplace_variance(samples.log_spread)
    correction = (samples.correction / noise).sum(0) / (1 / noise).sum(0)
    variance = (noise + (samples.correction - correction) ** 2).mean(0)
    there = samples.quality.sigmoid()[..., None]
    chances = torch.cat([samples.classes.softmax(-1) * there, 1 - there], -1)
    return Consensus(
        correction, variance, samples.quality.mean(0), samples.forward.mean(0), chances
    )


def laplace_variance(log_spread: Tensor) -> Tensor:
    return 2 * (2 * log_spread.clamp(-6, 2)).exp()


def class_uncertainty(chances: Tensor) -> Tensor:
    """(K, 2) in nats: the model's part (the samples disagree) and the data's (each is unsure)."""

    def entropy(distribution: Tensor) -> Tensor:
        return -(distribution * distribution.clamp(min=1e-9).log()).sum(-1)

    data = entropy(chances).mean(0)
    return torch.stack([(entropy(chances.mean(0)) - data).relu(), data], 1)
