"""Changes to a history that its vehicle could have driven, made to spoil a forecast.

After Zhang et al. (2022). The true future stays as it was.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from steadysight.attacks.descent import descend
from steadysight.attacks.objective import Objective
from steadysight.attacks.queries import evolve
from steadysight.attacks.regions import Balls
from steadysight.data.trajectories import HISTORY, STEP_S, Scenarios
from steadysight.scene.arrays import Floats

MAX_ACCELERATION, _MAX_SPEED_CHANGE = 1.5, 0.5  # added to the history's own, in m/s2 and m/s
_SPANS = 6  # of constant acceleration
Guesser = Callable[[Tensor, Tensor], Tensor]  # past and lanes to (S, T, 2)


def deviation_m(controls: Tensor, limit_m: float) -> Tensor:
    """(S, 2 + _SPANS, 2) rows of length 1 at most, to (S, HISTORY, 2) within `limit_m`."""
    pushes = controls[:, 2:].repeat_interleave(HISTORY // _SPANS + 1, 1)[:, -HISTORY:]
    speed = (pushes * MAX_ACCELERATION * STEP_S).cumsum(1)
    path = (
        (speed - speed.mean(1, keepdim=True) + controls[:, 1:2] * _MAX_SPEED_CHANGE) * STEP_S
    ).cumsum(1)
    path = path - path.mean(1, keepdim=True) + controls[:, :1] * limit_m
    farthest_m: Tensor = path.norm(dim=2, keepdim=True).amax(1, keepdim=True)
    return path * limit_m / farthest_m.clamp(min=limit_m)


def _driven(past: Tensor, controls: Tensor, limit_m: float) -> Tensor:
    return torch.cat([past[:, :1] + deviation_m(controls, limit_m)[:, None], past[:, 1:]], 1)


def _objective(
    guess: Guesser, past: Tensor, lanes: Tensor, truth: Tensor, limit_m: float
) -> Objective:
    def margins(controls: Tensor, draw: int) -> Tensor:
        ends = guess(_driven(past, controls, limit_m), lanes)[:, -1]
        return -torch.sum((ends - truth[:, -1]).norm(dim=1)).reshape(1, 1)

    return margins


def by_gradient(
    guess: Guesser, past: Tensor, lanes: Tensor, truth: Tensor, limit_m: float, steps: int = 30
) -> Tensor:
    region = Balls(past.new_zeros(len(past), 2 + _SPANS, 2), 1.0)
    objective = _objective(guess, past, lanes, truth, limit_m)
    sizes = (max(0.5, 1.2 / steps), 0.1)
    return _driven(past, descend(objective, region, region.centres, steps, sizes), limit_m).detach()


def attacked_histories(
    guess: Guesser, scenarios: Scenarios, limit_m: float, queries: int | None
) -> Floats:
    """By gradients, or with so many `queries` to a scenario. The limits are checked here."""
    past, future, lanes = map(torch.tensor, scenarios)
    region, parts = Balls(torch.zeros(1, 2 + _SPANS, 2), 1.0), []
    batches = torch.split(torch.arange(len(past)), 1 if queries else 256)
    for rows in tqdm(batches, "attacking", leave=False, disable=None):
        given = (guess, past[rows], lanes[rows], future[rows, 0], limit_m)
        if queries:
            rng = np.random.default_rng(int(rows[0]))
            best = evolve(_objective(*given), region, region.centres, queries, rng)
            parts.append(_driven(past[rows], best, limit_m))
        else:
            parts.append(by_gradient(*given))
    change = torch.cat(parts) - past
    moved_m, pushed = change.norm(dim=3), change.diff(2, dim=2).norm(dim=3) / STEP_S**2
    if (moved_m > limit_m + 1e-3).any() or (pushed > MAX_ACCELERATION + 0.02).any():
        raise RuntimeError("the attack went past its limits")
    return torch.cat(parts).numpy()
