"""The sets that an optimiser may move in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Region(Protocol):
    @property
    def radius(self) -> Tensor | float:
        """The unit of step sizes."""

    def project(self, x: Tensor) -> Tensor: ...

    def norms(self, squares: Tensor) -> Tensor:
        """What to divide a gradient by, given its squares, for the steepest step of size 1."""


@dataclass(frozen=True, eq=False)
class Box:
    """Each value between its own limits: the L-infinity ball, and the like."""

    low: Tensor
    high: Tensor
    radius: Tensor | float

    @classmethod
    def around(
        cls, centre: Tensor, radius: Tensor | float, limits: tuple[float, float] = (0.0, 1.0)
    ) -> "Box":
        return cls((centre - radius).clamp(*limits), (centre + radius).clamp(*limits), radius)

    def project(self, x: Tensor) -> Tensor:
        return torch.clamp(x, self.low, self.high)

    def norms(self, squares: Tensor) -> Tensor:
        return squares.sqrt()


@dataclass(frozen=True, eq=False)
class Balls:
    """Each row within a Euclidean distance of its own centre."""

    centres: Tensor
    radius: float

    def project(self, x: Tensor) -> Tensor:
        offset = x - self.centres
        length = self.norms(offset * offset).clamp(min=1e-12)
        return self.centres + offset * (self.radius / length).clamp(max=1)

    def norms(self, squares: Tensor) -> Tensor:
        return squares.sum(-1, keepdim=True).sqrt()


class Pair:
    """Two regions as one, on their values flattened and joined."""

    def __init__(self, first: Region, second: Region, *starts: Tensor) -> None:
        self._regions, self._starts = (first, second), starts
        self.start = torch.cat([start.flatten() for start in starts])
        self.radius = self._each(lambda region, part: torch.as_tensor(region.radius), self.start)

    def split(self, x: Tensor) -> list[Tensor]:
        parts = torch.split(x, [start.numel() for start in self._starts])
        return [part.view_as(start) for part, start in zip(parts, self._starts, strict=True)]

    def project(self, x: Tensor) -> Tensor:
        return self._each(lambda region, part: region.project(part), x)

    def norms(self, squares: Tensor) -> Tensor:
        return self._each(lambda region, part: region.norms(part), squares)

    def _each(self, work: Callable[[Region, Tensor], Tensor], x: Tensor) -> Tensor:
        pairs = zip(self._regions, self.split(x), strict=True)
        return torch.cat([work(region, part).expand_as(part).flatten() for region, part in pairs])
