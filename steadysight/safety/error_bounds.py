"""How far perception errs, as measured: the numbers that turn a risk level into intervals."""

import math
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from steadysight.deploy import shipped
from steadysight.scene.errors import InputError
from steadysight.scene.files import read_json, write_json

FORMAT_VERSION = 1
QUANTITIES = ("position", "size", "yaw", "speed")
LEVELS = (1, 0.5, 0.3, 0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005, 0.002, 0.001)
RANGES_M = tuple(range(10, 65, 5))


@dataclass(frozen=True)
class ErrorBounds:
    ratios: dict[str, list[float]]  # by quantity: error over its stated spread, at each of LEVELS
    objects: dict[str, int]  # by quantity: how many different ones were measured
    confusions: dict[str, dict[str, int]]  # by the class reported, counts of the true one
    miss_rates: list[float]  # of objects in plain view within each of RANGES_M: no box, no obstacle
    spreads: dict[str, float]  # by quantity: the median stated spread

    @classmethod
    def read(cls, path: str | PathLike[str] | None = None) -> "ErrorBounds":
        """By default, the shipped model's."""
        document = read_json(source := shipped.ERROR_BOUNDS if path is None else Path(path))
        try:
            version, bounds = document.pop("format_version"), cls(**document)
            table = np.array([bounds.ratios[name] for name in QUANTITIES], float)
            rising = (np.diff(table, prepend=0) >= 0).all() and table.shape[1] == len(LEVELS)
            if version == FORMAT_VERSION and rising and bounds.finest_alpha and bounds.seen_m(1):
                return bounds
        except (AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError):
            pass
        raise InputError(f"{source}: not error bounds of format {FORMAT_VERSION}")

    def write(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, **asdict(self)})

    @property
    def finest_alpha(self) -> float:
        """n objects can vouch for 1 in n + 1. More looks at the same ones add little."""
        return 1 / (min(self.objects[name] for name in QUANTITIES) + 1)

    def caveat(self, alpha: float) -> str | None:
        check_alpha(alpha)
        thin = [
            f"{name} on {count}" for name, count in self.objects.items() if alpha * (count + 1) < 1
        ]
        if not thin:
            return None
        return (
            f"alpha = {alpha:g} is finer than the calibration data can support: it takes "
            f"{math.ceil(1 / alpha) - 1} objects, and we measured {', '.join(thin)}. "
            "The intervals are estimates, with no guarantee"
        )

    def width(self, quantity: str, alpha: float) -> float:
        """The half-width, in stated spreads, that is exceeded with chance `alpha`."""
        ratios, rarity = self.ratios[quantity], -math.log(check_alpha(alpha))
        rarities = -np.log(LEVELS)
        # Past the table, the tail is taken to fall exponentially.
        return float(np.interp(rarity, rarities, ratios) * max(rarity / rarities[-1], 1))

    def classes(self, reported: str, alpha: float) -> frozenset[str]:
        """All that it may truly be. One more case of each is counted than was met."""
        counts = self.confusions.get(reported, {})
        total, names = sum(counts.values()) + 1, {*self.confusions, *counts}
        return frozenset({reported, *(n for n in names if counts.get(n, 0) + 1 > alpha * total)})

    def seen_m(self, alpha: float) -> float:
        """The range within which at most `alpha` of the objects in plain view went unreported."""
        pairs = zip(RANGES_M, self.miss_rates, strict=True)
        return float(max((range_m for range_m, rate in pairs if rate <= alpha), default=0))


def check_alpha(alpha: float) -> float:
    if not 0 < alpha <= 1:
        raise InputError(f"alpha must be over 0 and at most 1, not {alpha}")
    return alpha
