"""Triangle meshes, and the few solids that the simulator's objects are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from steadysight.scene.arrays import Floats, Ints
from steadysight.scene.boxes import from_box_frame


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Floats  # (V, 3) metres
    triangles: Ints  # (T, 3)
    colours: Floats  # (T, 3) RGB from 0 to 1
    echo: Floats  # (T,) chance that a laser ray comes back

    @classmethod
    def joined(cls, parts: Sequence["Mesh"]) -> "Mesh":
        starts = np.cumsum([0] + [len(part.vertices) for part in parts])
        return cls(
            np.concatenate([part.vertices for part in parts]),
            np.concatenate([p.triangles + start for p, start in zip(parts, starts, strict=False)]),
            np.concatenate([part.colours for part in parts]),
            np.concatenate([part.echo for part in parts]),
        )

    def centred(self) -> "Mesh":
        middle = (self.vertices.min(0) + self.vertices.max(0)) / 2
        return replace(self, vertices=self.vertices - middle)

    def placed(self, box: Floats) -> "Mesh":
        return replace(self, vertices=from_box_frame(self.vertices, box))


def loft(rings: Floats, colour: ArrayLike, echo: float = 0.97) -> Mesh:
    """A closed skin over (R, S, 3) rings of S vertices each."""
    rings = np.concatenate([rings[:1], rings, rings[-1:]])
    rings[[0, -1]] = rings[[0, -1]].mean(1, keepdims=True)
    index = np.arange(rings.size // 3).reshape(rings.shape[:2])
    beside = np.roll(index, -1, axis=1)
    triangles = np.stack(
        [index[:-1], beside[:-1], index[1:], beside[:-1], beside[1:], index[1:]], -1
    ).reshape(-1, 3)
    colours = np.tile(np.asarray(colour, float), (len(triangles), 1))
    return Mesh(rings.reshape(-1, 3), triangles, colours, np.full(len(triangles), echo))


def tube(
    start: ArrayLike,
    end: ArrayLike,
    radii_m: Sequence[float],
    colour: ArrayLike,
    echo: float = 0.97,
) -> Mesh:
    """A round solid, with `radii_m` spread evenly along its axis."""
    centres = np.linspace(np.asarray(start, float), np.asarray(end, float), len(radii_m))
    across = np.linalg.svd((centres[-1] - centres[0])[None])[2][1:]
    angles = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1) @ across
    return loft(centres[:, None] + np.array(radii_m)[:, None, None] * circle, colour, echo)


def ball(centre: ArrayLike, radius_m: float, colour: ArrayLike) -> Mesh:
    up = np.array([0, 0, radius_m])
    radii = [radius_m * share for share in (0.3, 0.87, 1.0, 0.87, 0.3)]
    return tube(np.subtract(centre, up), np.add(centre, up), radii, colour)


def cuboid(centre: ArrayLike, size_m: ArrayLike, colour: ArrayLike) -> Mesh:
    outline = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    signs = np.array([[(x, y, z) for x, y in outline] for z in (-1, 1)])
    return loft(np.asarray(centre, float) + signs * np.asarray(size_m, float) / 2, colour)
