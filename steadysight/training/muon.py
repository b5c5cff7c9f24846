"""Muon (Jordan et al., 2024). torch's always works in bfloat16, which many CPUs only emulate."""

import math
from typing import Any

import torch
from torch import Tensor

from steadysight.training.stage import half_precision

_MOMENTUM = 0.95
_QUINTIC, _PASSES = (3.4445, -4.775, 2.0315), 5
_ADAM_RMS = 0.2  # of a typical AdamW step, so that one learning rate serves both


def _evened(matrix: Tensor) -> Tensor:
    """With every singular value drawn towards 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _evened(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    with half_precision(matrix.device):
        for _ in range(_PASSES):
            square = matrix @ matrix.T
            matrix = linear * matrix + (cubic * square + quintic * square @ square) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (each for each in group["params"] if each.grad is not None):
                mean = self.state[weight].setdefault("momentum_buffer", torch.zeros_like(weight))
                ahead = weight.grad.lerp(mean.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
                change = _evened(ahead) * _ADAM_RMS * math.sqrt(max(weight.shape))
                weight -= group["lr"] * (change + group["weight_decay"] * weight)
