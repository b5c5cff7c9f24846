"""A straight street with traffic on it, seen from a sensor at the origin."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from steadysight.scene.arrays import Floats, Names
from steadysight.simulation.mesh import Mesh, ball, cuboid, tube
from steadysight.simulation.shapes import MAKERS

ROAD_Z_M = -1.73
_KERB_M, _HALF_ROAD_M = 0.1, 6.5


class Street(NamedTuple):
    mesh: Mesh
    names: Names
    boxes: Floats


def street(road_users: list[tuple[str, float, float, float]], rng: Generator) -> Street:
    """`road_users` are each a class, x, y and yaw."""
    parts = [cuboid((0, 0, ROAD_Z_M - 0.5), (600, 600, 1), (0.3, 0.3, 0.32))]
    for side in (-1, 1):
        parts.append(
            cuboid(
                (0, side * (_HALF_ROAD_M + 3), ROAD_Z_M), (600, 6, 2 * _KERB_M), (0.55, 0.53, 0.5)
            )
        )
        for plot_m in range(-60, 130, 16):
            parts += _house(plot_m, side, rng) + _tree(plot_m + 8, side * 10.5, rng)
    parts += [
        cuboid((x, 1.8, ROAD_Z_M), (3, 0.12, 0.004), (0.9, 0.9, 0.9)) for x in range(0, 120, 8)
    ]
    boxes = []
    for name, x, y, yaw in road_users:
        shape = MAKERS[name](rng)
        floor_m = ROAD_Z_M + _KERB_M * (abs(y) > _HALF_ROAD_M)
        boxes.append(np.array([x, y, floor_m + shape.size_m[2] / 2, *shape.size_m, yaw]))
        parts.append(shape.mesh.placed(boxes[-1]))
    names = np.array([name for name, *_ in road_users], np.str_)
    return Street(Mesh.joined(parts), names, np.reshape(boxes, (-1, 7)))


def _house(x: float, side: int, rng: Generator) -> list[Mesh]:
    front_m, height_m = rng.uniform(12.5, 14), rng.uniform(6, 12)
    wall = np.array([0.75, 0.66, 0.56]) + rng.normal(0, 0.06) + rng.normal(0, 0.03, 3)
    windows = [
        cuboid((x + along, side * front_m, ROAD_Z_M + up), (1.3, 0.06, 1.4), (0.15, 0.2, 0.26))
        for along in (-4.5, -1.5, 1.5, 4.5)
        for up in np.arange(1.9, height_m - 1, 3)
    ]
    return [
        cuboid((x, side * (front_m + 5), ROAD_Z_M + height_m / 2), (14, 10, height_m), wall),
        *windows,
    ]


def _tree(x: float, y: float, rng: Generator) -> list[Mesh]:
    crown = np.array([x, y, ROAD_Z_M + 5])
    leaves = [
        ball(crown + rng.normal(0, 0.7, 3), 0.9, (0.2, rng.uniform(0.35, 0.5), 0.15))
        for _ in range(12)
    ]
    return [tube((x, y, ROAD_Z_M), crown, [0.18, 0.12], (0.3, 0.22, 0.15)), *leaves]
