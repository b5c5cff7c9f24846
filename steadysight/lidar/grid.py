"""The bird's-eye grid, in the levelled frame: x forward, y left, z up from the ground."""

import math
from dataclasses import dataclass

from steadysight.scene.errors import InputError

CELL_M = 0.3125
BLOCK_M = 8 * CELL_M  # the network halves the grid three times
SLICES = 32
SLICE_M = 0.15
FLOOR_M = -1.6  # room for a road that falls away from the fitted plane
MAX_REACH_M = 200.0


@dataclass(frozen=True)
class Grid:
    x_min_m: float = 0.0
    x_max_m: float = 70.0
    y_min_m: float = -40.0
    y_max_m: float = 40.0

    def __post_init__(self) -> None:
        asked = [self.x_min_m, self.x_max_m, self.y_min_m, self.y_max_m]
        if not all(map(math.isfinite, asked)):
            raise InputError("a range must be four finite numbers")
        nearest = [*_nearest_span(*asked[:2]), *_nearest_span(*asked[2:])]
        if nearest != asked:
            raise InputError(
                f"the grid cannot hold the range {_spelled(asked)}: each limit must be a multiple "
                f"of {BLOCK_M} m within {MAX_REACH_M:g} m, each side {2 * BLOCK_M:g} m or more; "
                f"the nearest that it can is {_spelled(nearest)}"
            )

    @property
    def all_round(self) -> bool:
        return self.x_min_m < 0

    @property
    def half_view_deg(self) -> float:
        return 180.0 if self.all_round else 90.0

    @property
    def bearings_deg(self) -> tuple[float, float]:
        return -self.half_view_deg, self.half_view_deg

    @property
    def shape(self) -> tuple[int, int]:
        """Cells along x, and along y."""
        return (
            round((self.x_max_m - self.x_min_m) / CELL_M),
            round((self.y_max_m - self.y_min_m) / CELL_M),
        )


def _nearest_span(low_m: float, high_m: float) -> tuple[float, float]:
    low_m, high_m = sorted(round(limit / BLOCK_M) * BLOCK_M for limit in (low_m, high_m))
    low_m = min(max(low_m, -MAX_REACH_M), MAX_REACH_M - 2 * BLOCK_M)
    return low_m, min(max(high_m, low_m + 2 * BLOCK_M), MAX_REACH_M)


def _spelled(limits: list[float]) -> str:
    return " ".join(f"{limit:g}" for limit in limits)
