"""The shapes that an adversarial object may take.

A vertex moves only along its own line to the middle of a box. So the mesh is always closed, never
crosses itself, and never outgrows the box; its foot stays put, so that it stands.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np
import torch
from scipy.spatial import ConvexHull
from torch import Tensor

from steadysight.attacks.budgets import require

_CUTS = 6  # along each edge of the box
_MIN_REACH = 0.15  # of the way from the middle to the box


@cache
def _unit_box() -> tuple[Tensor, Tensor, Tensor]:
    """(V, 3) vertices from -1 to 1, (T, 3) triangles facing out, (V, V) neighbours' means."""
    lattice = np.array(list(product(np.linspace(-1, 1, _CUTS + 1), repeat=3)))
    vertices = lattice[np.abs(lattice).max(1) == 1]
    # Blown up a little, the box has every vertex on its hull.
    triangles = ConvexHull(vertices / np.linalg.norm(vertices, 4, 1, keepdims=True)).simplices
    inward = np.linalg.det(vertices[triangles]) < 0
    triangles[inward] = triangles[inward, ::-1]
    linked = np.zeros((len(vertices), len(vertices)))
    linked[triangles, np.roll(triangles, 1, axis=1)] = 1
    means = linked / linked.sum(1, keepdims=True)
    return (
        torch.tensor(vertices).float(),
        torch.tensor(triangles).long(),
        torch.tensor(means).float(),
    )


@dataclass(frozen=True)
class Printable:
    """A region for the optimisers. A design is (V, 4): reach from 0 to 1, then RGB."""

    size_m: tuple[float, float, float]
    max_displacement_m: float = np.inf
    max_roughness: float = 0.3  # of a vertex's reach, from the mean of its neighbours'
    radius: float = 0.5

    @property
    def triangles(self) -> Tensor:
        return _unit_box()[1]

    def plain(self) -> Tensor:
        """The whole box, grey."""
        return torch.tensor([1.0, 0.5, 0.5, 0.5]).repeat(len(self._corners_m), 1)

    def vertices(self, design: Tensor) -> Tensor:
        return self._corners_m * design[:, :1]

    @cached_property
    def _corners_m(self) -> Tensor:
        return _unit_box()[0] * torch.tensor(self.size_m).float() / 2

    @cached_property
    def _least_reach(self) -> Tensor:
        unit = _unit_box()[0]
        foot = (unit[:, 2] == -1) & (unit[:, :2].abs().amax(1) < 0.4)
        least = (1 - self.max_displacement_m / self._corners_m.norm(dim=1)).clamp(min=_MIN_REACH)
        return torch.where(foot, 1.0, least)

    def _roughness(self, reach: Tensor) -> Tensor:
        return reach - _unit_box()[2] @ reach

    def project(self, x: Tensor) -> Tensor:
        reach = torch.maximum(x[:, 0].clamp(max=1), self._least_reach)
        for _ in range(8):
            rough = self._roughness(reach)
            excess = rough - rough.clamp(-0.95 * self.max_roughness, 0.95 * self.max_roughness)
            reach = torch.maximum((reach - 0.7 * excess).clamp(max=1), self._least_reach)
        # The plain box is perfectly smooth and within every bound, so a step towards it settles it.
        kept = (self.max_roughness / self._roughness(reach).abs().max().clamp(min=1e-9)).clamp(
            max=1
        )
        return torch.cat([(1 + (reach - 1) * kept)[:, None], x[:, 1:].clamp(0, 1)], 1)

    def norms(self, squares: Tensor) -> Tensor:
        return squares.sqrt()

    def check(self, design: Tensor) -> None:
        vertices, slack = self.vertices(design), 1e-4
        require(
            (vertices.abs() <= torch.tensor(self.size_m).float() / 2 + slack).all(),
            "the mesh is too large",
        )
        moved_m = (vertices - self._corners_m).norm(dim=1).max()
        require(moved_m <= self.max_displacement_m + slack, "a vertex moved too far")
        require(design[:, 0].min() >= _MIN_REACH - slack, "the mesh is too thin to print")
        rough = self._roughness(design[:, 0]).abs().max()
        require(rough <= self.max_roughness + slack, "the mesh is too rough")
