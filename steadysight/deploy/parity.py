"""Whether two ways of running a graph give the same boxes."""

from typing import NamedTuple

import numpy as np

from steadysight.deploy.runtime import Arrays
from steadysight.scene.boxes import wrap_angle
from steadysight.scene.errors import InputError


class ParityError(InputError):
    """They do not."""


class Tolerance(NamedTuple):
    least_score: float  # of the boxes that are compared
    gap: float  # in metres, radians and score alike


# Rounding can move one point into or out of a proposal's sample, which is worth a few millimetres.
# Coarser arithmetic moves the proposal itself, and with it much of the sample.
TOLERANCES = {
    "fp32": Tolerance(0.2, 0.03),
    "fp16": Tolerance(0.5, 0.15),
    "int8": Tolerance(0.7, 0.4),
}


def check_parity(expected: Arrays, actual: Arrays, who: str, precision: str = "fp32") -> None:
    """Each box that either gives must be in the other. Row order is free, since scores can tie."""
    least_score, allowed = TOLERANCES[precision]
    if not all(np.isfinite(value).all() for value in actual.values()):
        raise ParityError(f"{who} gives NaN or infinity, so it is refused")
    for ours, theirs in ((expected, actual), (actual, expected)):
        least = (
            min(least_score, ours["scores"].max() * 0.99) if precision == "fp32" else least_score
        )
        for key in ("scores", "rejected_scores"):
            for row in np.flatnonzero(ours[key] > least):
                gaps = np.column_stack([theirs[k] - ours[k][row] for k in ("boxes", key, "labels")])
                gaps[:, 6] = wrap_angle(gaps[:, 6], np.pi * (2 if precision == "fp32" else 1))
                if precision != "fp32" and ours["boxes"][row, 3] < 1.2:
                    gaps[:, 6] = 0  # which way a person faces is vague
                if (gap := np.abs(gaps).max(1).min()) > allowed:
                    raise ParityError(f"the boxes of {who} differ by {gap:.3f}, so it is refused")
    counts = [int((each["obstacles"][:, 3] > 0).sum()) for each in (expected, actual)]
    if abs(counts[0] - counts[1]) > 2 + 0.02 * counts[0]:
        raise ParityError(f"{who} finds {counts[1]} obstacles for {counts[0]}, so it is refused")
    if (expected["lidar_health"][:3] != actual["lidar_health"][:3]).any():
        raise ParityError(f"the health that {who} reports differs, so it is refused")
