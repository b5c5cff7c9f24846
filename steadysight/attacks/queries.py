"""Optimisers that need only scores, and no gradient. Values are from 0 to 1 but in `evolve`."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from steadysight.attacks.least_change import carlini_wagner
from steadysight.attacks.objective import Objective, shortfall
from steadysight.attacks.regions import Region

_COORDINATES = 12  # that ZOO probes in a step
_POPULATION = 12


@torch.no_grad()
def ask(objective: Objective, x: Tensor, draw: int) -> float:
    value = shortfall(objective(x, draw)).item()
    if not np.isfinite(value):
        raise FloatingPointError("the attacked model gave a NaN or infinite score")
    return value


def zoo(
    objective: Objective, x: Tensor, queries: int, rng: Generator, probe: float = 0.02
) -> Tensor:
    """Carlini and Wagner's attack on differences along a few coordinates (Chen et al., 2017)."""

    def estimated(point: Tensor, draw: int) -> Tensor:
        here = ask(objective, point, draw)
        slopes = torch.zeros(x.numel())
        for index in rng.choice(x.numel(), min(_COORDINATES, x.numel()), replace=False):
            moved = point.detach().flatten().clone()
            step = probe if moved[index] < 0.5 else -probe
            moved[index] += step
            slopes[index] = (ask(objective, moved.view_as(x), draw) - here) / step
        return (here + slopes @ (point - point.detach()).flatten()).reshape(1, 1)

    steps = max(queries // (_COORDINATES + 1), 2)
    return carlini_wagner(estimated, x, steps, searches=1, weight=1e3, rate=4 * probe)


def one_pixel(objective: Objective, x: Tensor, pixels: int, queries: int, rng: Generator) -> Tensor:
    """Differential evolution on a few pixels' places and colours (Su et al.). x: (H, W, C)."""

    def painted(genes: np.ndarray) -> Tensor:
        rows, columns = (genes[:, :2] * x.shape[:2]).astype(int).T
        image = x.clone()
        image[rows, columns] = x.new_tensor(genes[:, 2:])
        return image

    size = int(np.clip(queries**0.5, 4, 400))
    crowd = rng.random((size, pixels, 2 + x.shape[2]))
    crowd[..., 2:] = crowd[..., 2:].round() * 0.999  # extreme colours do most
    values = np.array([ask(objective, painted(genes), 0) for genes in crowd])
    for query in range(queries - size):
        if values.min() < 0:
            break
        a, b, c = crowd[rng.choice(size, 3, replace=False)]
        child, slot = (a + 0.5 * (b - c)).clip(0, 0.999), query % size
        if (value := ask(objective, painted(child), 0)) < values[slot]:
            crowd[slot], values[slot] = child, value
    return painted(crowd[values.argmin()])


def evolve(
    objective: Objective, region: Region, start: Tensor, queries: int, rng: Generator
) -> Tensor:
    """An evolution strategy: move to a rank-weighted mean of the better half of each generation.

    A generation shares one draw, so that its members are compared on the same scenes.
    """
    x, generations = region.project(start), max(queries // _POPULATION, 1)
    weights = np.log(_POPULATION / 2 + 0.5) - np.log(np.arange(_POPULATION // 2) + 1)
    for generation in range(generations):
        spread = 0.6 - 0.45 * generation / generations
        noise = x.new_tensor(rng.normal(0, spread, (_POPULATION // 2, *x.shape))) * region.radius
        children = torch.stack([region.project(x + step) for step in torch.cat([noise, -noise])])
        order = np.argsort([ask(objective, child, generation) for child in children], kind="stable")
        parents = children[order[: len(weights)]]
        x = region.project(torch.tensordot(x.new_tensor(weights / weights.sum()), parents, 1))
    return x
