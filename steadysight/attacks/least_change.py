"""Attacks that look for the smallest Euclidean change that wins. Values are from 0 to 1."""

import math

import torch
from torch import Tensor

from steadysight.attacks.objective import Objective, gradient_of, shortfall


def deepfool(objective: Objective, x: Tensor, steps: int = 50, overshoot: float = 0.02) -> Tensor:
    """Step to the nearest boundary of the linearised model (Moosavi-Dezfooli et al., 2016)."""
    change, point = torch.zeros_like(x), x.detach()
    for step in range(steps):
        margins = objective(point.requires_grad_(), step)
        if shortfall(margins) < 0:
            break
        ways = margins[margins.amin(1).argmax()]
        normals = torch.stack([gradient_of(way, point, keep_graph=True) for way in ways])
        lengths = normals.flatten(1).norm(dim=1).clamp(min=1e-12)
        distances = ways.detach() / lengths
        nearest = distances.argmin()
        change = change - (distances[nearest] + 1e-4) * normals[nearest] / lengths[nearest]
        point = (x + (1 + overshoot) * change).clamp(0, 1)
    return point.detach()


def carlini_wagner(
    objective: Objective,
    x: Tensor,
    steps: int = 100,
    searches: int = 6,
    weight: float = 1.0,
    rate: float = 0.01,
) -> Tensor:
    """Minimise distance plus `weight` times the shortfall, and bisect on the weight (2017).

    If no point wins, this gives the one that came nearest to it.
    """
    start = (2 * x.detach() - 1).mul(0.999999).atanh()
    best, best_rank = x.detach(), (math.inf, math.inf)
    low, high = 0.0, math.inf
    for search in range(searches):
        change = torch.zeros_like(x, requires_grad=True)
        adam, won = torch.optim.Adam([change], rate), False
        for step in range(steps):
            point = ((start + change).tanh() + 1) / 2
            lack = shortfall(objective(point, search * steps + step)).relu()
            distance = (point - x).square().sum()
            won |= lack.item() == 0
            if (rank := (lack.item(), distance.item())) < best_rank:
                best, best_rank = point.detach(), rank
            change.grad = gradient_of(distance + weight * lack, change)
            adam.step()
        low, high = (low, weight) if won else (weight, high)
        weight = weight * 10 if math.isinf(high) else (low + high) / 2
    return best
