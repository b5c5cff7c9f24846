"""Training a forecaster."""

from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from steadysight.data.trajectories import AGENTS, Scenarios
from steadysight.safety.forecast_attacks import by_gradient
from steadysight.safety.forecast_net import ForecastNet
from steadysight.training.networks import train_network

_BATCH, _LEARNING_RATE = 64, 2e-3
_NEIGHBOURS_SHARE = (
    0.45  # of the examples; a neighbour with a whole future is one more to learn from
)
_NO_LANES, _NO_NEIGHBOURS, _YOUNG = 0.2, 0.15, 0.1  # shares; a tracker often has no more to give
_HARDENING_M = 0.5


def _chances(scenarios: Scenarios) -> np.ndarray:
    """(S * AGENTS,). Most neighbours are parked, and teach little."""
    travel_m = np.linalg.norm(scenarios.future[:, :, -1] - scenarios.past[:, :, -1], axis=2)
    whole = np.isfinite(scenarios.future).all((2, 3)) & np.isfinite(travel_m)
    chances = np.where(whole, np.where(travel_m > 4, 1, 0.04), 0.0)
    chances[:, 1:] *= _NEIGHBOURS_SHARE / max(chances[:, 1:].sum(), 1)
    chances[:, 0] = (1 - _NEIGHBOURS_SHARE) / len(chances)
    return np.cumsum(chances / chances.sum())


def _batch(scenarios: Scenarios, cumulative: np.ndarray, rng: Generator) -> list[Tensor]:
    rows, focal = np.divmod(
        np.searchsorted(cumulative, rng.random(_BATCH) * cumulative[-1]), AGENTS
    )
    order = (np.arange(AGENTS) + focal[:, None]) % AGENTS
    past, future, lanes = (
        scenarios.past[rows[:, None], order],
        scenarios.future[rows, focal],
        scenarios.lanes[rows],
    )
    lanes[(rng.random((_BATCH, 1)) < _NO_LANES) | (rng.random(lanes.shape[:2]) < 0.05)] = np.nan
    past[:, 1:][
        (rng.random((_BATCH, 1)) < _NO_NEIGHBOURS) | (rng.random((_BATCH, AGENTS - 1)) < 0.2)
    ] = np.nan
    born = rng.integers(1, 18, (_BATCH, 1)) * (rng.random((_BATCH, 1)) < _YOUNG)
    past[:, 0][np.arange(past.shape[2]) < born] = np.nan
    stretch = rng.uniform(0.8, 1.25, (_BATCH, 1)) * np.stack(
        [np.ones(_BATCH), rng.choice([-1, 1], _BATCH)], 1
    )
    parts = (
        past * stretch[:, None, None],
        lanes * stretch[:, None, None],
        future * stretch[:, None],
    )
    return [torch.tensor(part, dtype=torch.float32) for part in parts]


def train_forecaster(
    scenarios: Scenarios,
    kind: str,
    horizon_s: float,
    futures: int,
    harden: bool,
    steps: int,
    folder: Path,
) -> Path:
    torch.manual_seed(0)
    network, cumulative = ForecastNet(kind, horizon_s, futures), _chances(scenarios)

    def step(rng: Generator) -> dict[str, Tensor]:
        past, lanes, truth = _batch(scenarios, cumulative, rng)
        if harden:
            some = slice(_BATCH // 3)
            given = (past[some], lanes[some], truth[some], rng.uniform(0.2, 1) * _HARDENING_M)
            past[some] = by_gradient(lambda *inputs: network(*inputs)[0], *given, steps=1)
        guess, paths, weights = network(past, lanes)
        distance_m = (torch.cat([guess[:, None], paths], 1) - truth[:, None]).norm(dim=3)
        error_m = distance_m.mean(2) + distance_m[..., -1] / 2
        best_m, best = error_m[:, 1:].min(1)  # only the nearest future learns, so that they differ
        return {
            "guess": 0.4 * error_m[:, 0].mean(),
            "futures": best_m.mean(),
            "weights": -0.5 * weights.gather(1, best[:, None]).clamp(min=1e-9).log().mean(),
        }

    about = {"harden": harden, "scenarios": len(scenarios.past)}
    return train_network(network, step, folder, steps, _LEARNING_RATE, about)
