"""What a laser or a pixel meets, through Open3D."""

from typing import NamedTuple

import numpy as np
import open3d
from numpy.random import Generator

from steadysight.scene.arrays import Floats, Ints
from steadysight.scene.boxes import to_box_frame, turn
from steadysight.simulation.mesh import Mesh

RANGE_NOISE_M = 0.015
_MANY_RAYS = 40_000


class Hits(NamedTuple):
    range_m: Floats  # (N,) infinite for a miss
    triangle: Ints  # (N,) 0 for a miss
    corners: Floats  # (N, 2) the shares of the triangle's second and third corners in the hit


class RayCaster:
    """Make one when it is needed: Open3D crashes once about a thousand are alive together."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self._scene = open3d.t.geometry.RaycastingScene(nthreads=1)
        self._scene.add_triangles(
            mesh.vertices.astype(np.float32), mesh.triangles.astype(np.uint32)
        )

    def cast(self, origin: Floats, directions: Floats) -> Hits:
        """Rays from a (3,) origin, or from (N, 3) of them, along (N, 3) unit directions."""
        rays = np.empty((len(directions), 6), np.float32)
        rays[:, :3], rays[:, 3:] = origin, directions
        threads = 0 if len(rays) > _MANY_RAYS else 1  # 0 is every core
        hits = self._scene.cast_rays(open3d.core.Tensor.from_numpy(rays), nthreads=threads)
        range_m = hits["t_hit"].numpy()
        triangle = np.where(np.isfinite(range_m), hits["primitive_ids"].numpy(), 0)
        return Hits(range_m, triangle, hits["primitive_uvs"].numpy())

    def echoes(self, origin: Floats, directions: Floats, rng: Generator) -> tuple[Floats, Floats]:
        """Ranges, infinite for a miss and NaN for a hit with no echo; and reflectances."""
        hits = self.cast(origin, directions)
        lost = np.isfinite(hits.range_m) & (
            rng.random(len(directions)) > self.mesh.echo[hits.triangle]
        )
        range_m = hits.range_m + rng.normal(0, RANGE_NOISE_M, len(directions))
        reflectance = (0.7 * self.mesh.colours.mean(1))[hits.triangle] + rng.normal(
            0, 0.05, len(lost)
        )
        return np.where(lost, np.nan, range_m), reflectance.clip(0, 1).round(2)

    def intercept(
        self, box: Floats, origin: Floats, xyz: Floats, rng: Generator
    ) -> tuple[Ints, Floats]:
        """Stand the mesh at `box` in a real scan, along that scan's own rays.

        Returns the rows of (N, 3) `xyz` that it hides, and the (M, 3) returns from it.
        """
        range_m = np.linalg.norm(xyz - origin, axis=1)
        directions = (xyz - origin) / np.maximum(range_m, 1e-6)[:, None]
        local = to_box_frame(origin[None], box)[0], turn(directions, -box[6])
        hidden = np.flatnonzero(self.cast(*local).range_m < range_m)
        if not len(hidden):
            return hidden, xyz[:0]
        echoes_m, _ = self.echoes(local[0], local[1][hidden], rng)
        returns = origin + directions[hidden] * echoes_m[:, None]
        return hidden, returns[np.isfinite(echoes_m)]


def road_height_m(xyz: Floats, xy: Floats, radius_m: float) -> float:
    """The ground's z near a spot, for standing something on; NaN with too few returns there."""
    heights_m = xyz[np.hypot(xyz[:, 0] - xy[0], xyz[:, 1] - xy[1]) < radius_m, 2]
    return float(np.sort(heights_m)[len(heights_m) // 5]) if len(heights_m) >= 4 else np.nan
