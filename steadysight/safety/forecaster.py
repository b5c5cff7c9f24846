"""Forecasts from an exported file, or from constant velocity. Neither needs torch."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from steadysight.data.trajectories import HISTORY, LANE_POINTS, STEP_S, around, resampled
from steadysight.deploy import shipped
from steadysight.deploy.runtime import open_network
from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError

_BATCH = 512
_RECENT = 5  # steps that constant velocity looks back


class Forecast(NamedTuple):
    """Places 0.1 s apart, from 0.1 s ahead, in the frame of the histories."""

    best_guess: Floats  # (N, T, 2) the one path with the least expected error
    futures: Floats  # (N, K, T, 2) the likeliest first
    weights: Floats  # (N, K) they sum to 1


def constant_velocity(past: Floats, horizon_s: float) -> Forecast:
    """`past` is as in `Scenarios`."""
    recent = past[:, 0, -_RECENT - 1 :]
    first = np.isfinite(recent[..., 0]).argmax(1)
    step = (recent[:, -1] - recent[np.arange(len(past)), first]) / np.maximum(_RECENT - first, 1)[
        :, None
    ]
    path = recent[:, -1:] + step[:, None] * np.arange(1, round(horizon_s / STEP_S) + 1)[:, None]
    return Forecast(path, path[:, None], np.ones((len(past), 1)))


class Forecaster:
    def __init__(self, model: str | PathLike[str] | None = None, threads: int | None = 1) -> None:
        path = shipped.FORECASTER.with_suffix(".onnx") if model is None else Path(model)
        self._runtime, settings = open_network(path, "forecasting", threads)
        self.horizon_s: float = settings["horizon_s"]
        self._shape = (settings["futures"], round(self.horizon_s / STEP_S), 2)

    def __call__(self, histories: Floats, lanes: Sequence[Floats] = ()) -> Forecast:
        """For each of (N, 20, 2) histories at 10 Hz, NaN where unknown, among the others.

        `lanes` are centre lines of 2 or more points, in the direction of travel.
        """
        histories = np.asarray(histories, float)
        if histories.shape[1:] != (HISTORY, 2) or not np.isfinite(histories[:, -1]).all():
            raise InputError(f"histories must be (N, {HISTORY}, 2), and each must end in a place")
        if not len(histories):
            futures = np.zeros((0, *self._shape))
            return Forecast(futures[:, 0], futures, futures[..., 0, 0])
        lines = np.reshape([resampled(np.asarray(lane)) for lane in lanes], (-1, LANE_POINTS, 2))
        scenes = zip(*(around(histories, row, lines) for row in range(len(histories))), strict=True)
        guess, futures, weights = self.of_scenarios(*map(np.stack, scenes))
        return Forecast(guess + histories[:, -1:], futures + histories[:, None, -1:], weights)

    def of_scenarios(self, past: Floats, lanes: Floats) -> Forecast:
        batches = [
            self._runtime({"past": past[first:][:_BATCH], "lanes": lanes[first:][:_BATCH]})
            for first in range(0, len(past), _BATCH)
        ]
        guess, futures, weights = (
            np.concatenate([b[name] for b in batches]) for name in Forecast._fields
        )
        rows, order = np.arange(len(past))[:, None], np.argsort(-weights, 1)
        return Forecast(guess, futures[rows, order], weights[rows, order])
