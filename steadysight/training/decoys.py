"""What attackers add to a scan, for training: loads on roofs, things on the road, and ghosts."""

import numpy as np
import torch
from numpy.random import Generator

from steadysight.attacks.printable import Printable
from steadysight.scene.arrays import Floats
from steadysight.simulation.mesh import Mesh
from steadysight.simulation.rays import angles_of
from steadysight.simulation.shapes import Shape
from steadysight.simulation.spoofing import MAX_SPOOFED_POINTS


def odd_object(rng: Generator, least_m: Floats, most_m: Floats) -> Shape:
    """Drawn from the attack's own family of meshes. Optimised ones do little more than these."""
    size_m = least_m + (most_m - least_m) * (0.6 * rng.random() + 0.4 * rng.random(3))
    region = Printable((size_m[0], size_m[1], size_m[2]))
    design = region.plain()
    waves = (region.vertices(design).numpy() / size_m) @ rng.normal(0, 5, (3, 3)) + rng.uniform(
        0, 7, 3
    )
    dents = (np.sin(waves).mean(1) + rng.normal(0.5, 0.5, len(design))) * rng.uniform(0, 0.7)
    design[:, 0] -= torch.from_numpy(dents).float()
    count = len(region.triangles)
    vertices = region.vertices(region.project(design)).numpy()
    mesh = Mesh(vertices, region.triangles.numpy(), np.full((count, 3), 0.5), np.ones(count))
    return Shape("Clutter", mesh, size_m)


def spoofed_part(surface: Floats, rng: Generator) -> Floats:
    """As many of a car's returns, (N, 3) from the sensor, as a spoofer can make.

    They are scattered, or in clumps that outlast purification, with perhaps one solid band.
    """
    count = int(rng.integers(60, MAX_SPOOFED_POINTS + 1))
    angles = np.degrees(angles_of(surface))
    _, clump = np.unique(angles // (0.2, rng.choice([0.3, 1.5])) @ (1000, 1), return_inverse=True)
    order = rng.random(clump.max() + 1)[clump]
    if rng.random() < 0.5:
        middle = np.quantile(angles, rng.uniform(0.15, 0.6), axis=0)
        band = np.abs((angles - middle) / (rng.uniform(1, 8), 1)).max(1).argsort()
        order[band[: int(count * rng.uniform(0.3, 0.9))]] = -1
    ghost: Floats = surface[order.argsort()[:count]] + rng.normal(0, rng.uniform(0, 0.1), (1, 3))
    return ghost
