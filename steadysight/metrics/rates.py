"""How often something happened, with an interval."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

_Z = 1.96


class Rate(TypedDict):
    count: int
    of: int
    rate: float | None  # None with no trials
    interval: list[float]  # 95%


def rate_of(flags: Sequence[bool], drives: Sequence[str]) -> Rate:
    """The interval spans Wilson's and a bootstrap over drives, whose frames are near copies."""
    count, total = int(sum(flags)), len(flags)
    if not total:
        return Rate(count=0, of=0, rate=None, interval=[0.0, 1.0])
    half = _Z * np.sqrt(count * (total - count) / total + _Z**2 / 4)
    wilson = (count + _Z**2 / 2 + np.array([-half, half])) / (total + _Z**2)
    _, drive = np.unique(drives, return_inverse=True)
    hits, tries = np.bincount(drive, flags), np.bincount(drive)
    draws = np.random.default_rng(0).integers(len(tries), size=(400, len(tries)))
    low, high = np.percentile(hits[draws].sum(1) / tries[draws].sum(1), [2.5, 97.5])
    interval = np.clip([min(low, wilson[0]), max(high, wilson[1])], 0, 1).round(4).tolist()
    return Rate(count=count, of=total, rate=count / total, interval=interval)
