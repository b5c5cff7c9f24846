"""Displacement errors of forecasts, as Argoverse defines them."""

import numpy as np

from steadysight.scene.arrays import Floats

_MISS_M = 2.0


def forecast_errors(futures: Floats, truth: Floats) -> dict[str, float]:
    """(S, K, T, 2) against (S, T, 2). Of each scenario's K, the one that ends nearest counts."""
    distance_m = np.linalg.norm(futures - truth[:, None], axis=3)
    best = distance_m[np.arange(len(truth)), distance_m[..., -1].argmin(1)]
    return {
        "ade_m": float(best.mean()),
        "fde_m": float(best[:, -1].mean()),
        "miss_rate": float((best[:, -1] > _MISS_M).mean()),
    }
