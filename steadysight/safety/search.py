"""Choosing scenarios to try: at random, or near those that came closest to a failure."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from steadysight.safety.scenarios import WEATHERS, Scenario

_EXPLORING_SHARE, _BATCH, _PARENTS = 0.35, 6, 4
_MAX_DRAWS = 200
Tried = tuple[Scenario, float]  # with its margin


def _child(parent: Scenario, rng: Generator) -> Scenario:
    """On another street, so that a failure that is found again is no mere copy."""
    shares = parent.shares + rng.normal(0, 0.15, len(parent.shares))
    child = Scenario.of_shares(parent.kind, parent.weather, int(rng.integers(2**31)), shares)
    return replace(child, weather=str(rng.choice(WEATHERS))) if rng.random() < 0.2 else child


def next_batch(
    tried: Sequence[Tried],
    runs: int,
    guided: bool,
    kinds: tuple[str, ...],
    avoidable: Callable[[Scenario], bool],
    seed: int,
) -> list[Scenario]:
    """A guided search starts with the scenarios that a random one does."""
    exploring = max(round(_EXPLORING_SHARE * runs), 1) if guided else runs
    parents = [scenario for scenario, _ in sorted(tried, key=lambda each: each[1])[:_PARENTS]]
    last = exploring if len(tried) < exploring else min(len(tried) + _BATCH, runs)
    batch = []
    for number in range(len(tried), last):
        rng = np.random.default_rng([seed, number])
        draws = (
            Scenario.random(rng, kinds)
            if number < exploring
            else _child(parents[rng.integers(len(parents))], rng)
            for _ in range(_MAX_DRAWS)
        )
        batch.append(next(filter(avoidable, draws)))
    return batch
