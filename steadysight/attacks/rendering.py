"""Putting a mesh into a recorded frame, along the rays that made it.

`traced` is ours and carries gradients. `cast` is Open3D's, and makes the frames that are judged.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from steadysight.scene.calibration import Calibration
from steadysight.scene.projection import project_points
from steadysight.simulation.mesh import Mesh
from steadysight.simulation.ray_casting import RayCaster
from steadysight.simulation.rays import Rays, pixel_rays
from steadysight.simulation.sensors import SUN


class Solid(NamedTuple):
    vertices: Tensor  # (V, 3) in the scan's frame
    triangles: Tensor  # (T, 3), anticlockwise from outside
    colours: Tensor  # (V, 3) from 0 to 1


class Strikes(NamedTuple):
    rays: Tensor  # (M,) those that meet the mesh
    corners: Tensor  # (M, 3) the vertices of the triangle that each meets first
    shares: Tensor  # (M, 3) of those vertices in the place where it does
    xyz: Tensor  # (M, 3)


Tracer: TypeAlias = Callable[[Solid, Tensor, Tensor], Strikes]


def traced(solid: Solid, origin: Tensor, directions: Tensor) -> Strikes:
    """For a gradient, a strike is fixed to the surface and not to its ray.

    Across the surface the two agree. Only the first also tells an outline which way to move.
    """
    with torch.no_grad():
        points = (solid.vertices - origin).double()[solid.triangles]
        # A ray is in a triangle when it is on the inner side of the plane through each edge.
        edges = torch.linalg.cross(points.roll(-2, 1), points.roll(-1, 1))
        volumes = (edges[:, 0] * points[:, 0]).sum(1)
        facing = (volumes > 0).nonzero()[:, 0]
        sides = directions.double() @ edges[facing].permute(1, 2, 0)
        inside = torch.minimum(torch.minimum(sides[0], sides[1]), sides[2]) >= 0
        rays, faces = inside.nonzero().unbind(1)
        weights = sides[:, rays, faces].T
        range_m = volumes[facing[faces]] / weights.sum(1)
        order = np.lexsort((range_m.numpy(), rays.numpy()))
        first = order[np.unique(rays.numpy()[order], return_index=True)[1]]
        shares = (weights[first] / weights[first].sum(1, keepdim=True)).float()
    corners = solid.triangles[facing[faces[first]]]
    return Strikes(
        rays[first], corners, shares, (solid.vertices[corners] * shares[..., None]).sum(1)
    )


def cast(solid: Solid, origin: Tensor, directions: Tensor) -> Strikes:
    count = len(solid.triangles)
    mesh = Mesh(
        solid.vertices.numpy(), solid.triangles.numpy(), np.zeros((count, 3)), np.ones(count)
    )
    hits = RayCaster(mesh).cast(origin.numpy(), directions.numpy())
    rays = np.flatnonzero(np.isfinite(hits.range_m))
    shares = torch.tensor(np.column_stack([1 - hits.corners[rays].sum(1), hits.corners[rays]]))
    xyz = origin + directions[rays] * torch.tensor(hits.range_m[rays, None])
    return Strikes(
        torch.tensor(rays), solid.triangles[hits.triangle[rays].astype(int)], shares, xyz
    )


def scanned(
    points: Tensor, rays: Rays, solid: Solid, tracer: Tracer, noise_m: Callable[[int], Tensor]
) -> Tensor:
    """The (N, 4) scan with the solid in it: it hides what is behind, and nearer things hide it."""
    vertices = solid.vertices.detach().numpy()
    middle = (vertices.min(0) + vertices.max(0)) / 2
    near = rays.towards(middle, float(np.linalg.norm(vertices - middle, axis=1).max()))
    directions = torch.from_numpy(rays.directions[near])
    strikes = tracer(solid, torch.zeros(3), directions)
    rows = near[strikes.rays.numpy()]
    seen = strikes.xyz.detach().norm(dim=1).numpy() < rays.range_m[rows]
    xyz = strikes.xyz[seen] + directions[strikes.rays[seen]] * noise_m(int(seen.sum()))[:, None]
    kept = np.ones(len(rays.range_m), bool)
    kept[rows[seen]] = False
    new = torch.cat([xyz, points[:, 3].median().expand(len(xyz), 1)], 1)
    return torch.cat([points[kept[: len(points)]], new])


def photographed(image: Tensor, calibration: Calibration, solid: Solid, tracer: Tracer) -> Tensor:
    """The (H, W, 3) image, from 0 to 255, with the solid drawn over it under one sun."""
    outline, _ = project_points(solid.vertices.detach().numpy(), calibration.lidar_to_image)
    low, high = np.clip([outline.min(0), outline.max(0) + 1], 0, image.shape[1::-1]).astype(int)
    rows, columns = np.mgrid[low[1] : high[1], low[0] : high[0]].reshape(2, -1)
    if not len(rows):
        return image
    origin, directions = (torch.tensor(a).float() for a in pixel_rays(calibration, rows, columns))
    strikes = tracer(solid, origin, directions)
    a, b, c = solid.vertices[strikes.corners].unbind(1)
    normals = torch.nn.functional.normalize(torch.linalg.cross(b - a, c - a), dim=1)
    light = 0.6 + 0.4 * (normals @ normals.new_tensor(SUN)).relu()
    colours = (solid.colours[strikes.corners] * strikes.shares[..., None]).sum(1)
    at = (torch.tensor(rows)[strikes.rays], torch.tensor(columns)[strikes.rays])
    return image.index_put(at, colours * light[:, None] * 255)
