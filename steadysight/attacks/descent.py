"""One projected descent loop, and the attacks that are settings of it."""

import math

import torch
from torch import Tensor

from steadysight.attacks.objective import Objective, gradient_of, shortfall, smooth_shortfall
from steadysight.attacks.regions import Box, Region

_SCALE_MEMORY = 0.95


def descend(
    objective: Objective,
    region: Region,
    start: Tensor,
    steps: int,
    step_sizes: tuple[float, float] = (0.5, 0.05),
    momentum: float = 0.7,
    enough: float | None = None,
) -> Tensor:
    """Steps shrink from the first of `step_sizes` to the second, as shares of the region's radius.

    With `enough`, this gives the best point met, and stops at one that wins by that margin.
    Without, it gives the last, which suits an objective that changes much from draw to draw.
    """
    x = best = region.project(start.detach())
    least = math.inf
    mean, squares = torch.zeros_like(x), torch.zeros_like(x)
    memory = _SCALE_MEMORY if momentum else 0.0
    for step in range(steps):
        margins = objective(x.requires_grad_(), step)
        if enough is not None and (value := shortfall(margins).item()) < least:
            best, least = x.detach(), value
            if least < -enough:
                break
        gradient = gradient_of(smooth_shortfall(margins), x)
        gradient = gradient / gradient.abs().mean().clamp(min=1e-30)
        mean = torch.lerp(gradient, mean, momentum)
        squares = torch.lerp(gradient * gradient, squares, memory)
        scale = region.norms(squares / (1 - memory ** (step + 1))) * (1 - momentum ** (step + 1))
        size = step_sizes[0] + (step_sizes[1] - step_sizes[0]) * step / max(steps - 1, 1)
        x = region.project(x.detach() - size * region.radius * mean / scale.clamp(min=1e-20))
    return x if enough is None else best


def fgsm(objective: Objective, x: Tensor, epsilon: float) -> Tensor:
    """One step along the gradient's sign (Goodfellow et al., 2015). Values are from 0 to 1."""
    return descend(objective, Box.around(x, epsilon), x, 1, (1.0, 1.0), momentum=0.0)


def pgd(
    objective: Objective,
    x: Tensor,
    epsilon: float,
    steps: int = 20,
    step_sizes: tuple[float, float] = (0.6, 0.15),
    momentum: float = 0.6,
) -> Tensor:
    """Projected descent (Madry et al., 2018), with momentum (Dong et al., 2018) unless it is 0."""
    return descend(objective, Box.around(x, epsilon), x, steps, step_sizes, momentum)
