"""How far scores and spreads can be trusted."""

from statistics import NormalDist

import numpy as np

from steadysight.scene.arrays import Bools, Floats

_BINS = 10


def calibration_error(scores: Floats, right: Bools) -> float:
    """The gap between score and hit rate, averaged over boxes, in ten bins of equal width."""
    bins = np.minimum(scores * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / len(scores))


def calibration_floor(scores: Floats, draws: int = 1000) -> float:
    """The error that these scores would show by chance, were they exactly right."""
    outcomes = np.random.default_rng(0).random((draws, len(scores))) < scores
    return float(np.mean([calibration_error(scores, right) for right in outcomes]))


def auroc(alarm: Floats, wrong: Bools) -> float:
    """The chance that a wrong box raises more alarm than a right one; a tie counts half."""
    right = np.sort(alarm[~wrong])
    below = np.searchsorted(right, alarm[wrong], "left") + np.searchsorted(
        right, alarm[wrong], "right"
    )
    return float(below.mean() / (2 * len(right)))


def interval_half_width(coverage: float) -> float:
    """In standard deviations."""
    return NormalDist().inv_cdf((1 + coverage) / 2)
