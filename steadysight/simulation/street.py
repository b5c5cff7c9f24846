"""A straight street with traffic on it, seen from a sensor at the origin."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from steadysight.scene.arrays import Floats, Ints, Names
from steadysight.scene.overlap import footprint_intersection_m2
from steadysight.simulation.mesh import Mesh, ball, cuboid, tube
from steadysight.simulation.shapes import MAKERS

ROAD_Z_M = -1.73
_KERB_M = 0.1
_PROP_KINDS = 24  # of house and of tree; each is made once
_OWN_VEHICLE = np.array([0, 0, -1, 5, 2, 1.5, 0])
_ELBOW_ROOM = np.array([0, 0, 0, 0.3, 0.2, 0, 0])
Placement: TypeAlias = tuple[str, float, float, float]  # a key of MAKERS, x, y and yaw


class Street(NamedTuple):
    mesh: Mesh
    names: Names
    boxes: Floats
    owners: Ints  # (T,) the row of `boxes` that each triangle belongs to, or -1


def street(road_users: Sequence[Placement], rng: Generator, half_road_m: float = 6.5) -> Street:
    """Anything that would stand in an earlier road user is left out."""
    grey = rng.uniform(0.24, 0.36)
    parts = [cuboid((0, 0, ROAD_Z_M - 0.5), (600, 600, 1), (grey, grey, grey + 0.02))]
    for side in (-1, 1):
        parts.append(
            cuboid(
                (0, side * (half_road_m + 3), ROAD_Z_M), (600, 6, 2 * _KERB_M), (0.55, 0.53, 0.5)
            )
        )
        for plot_m in range(-60, 130, 16):
            for make, along_m, back_m in (
                (_house, plot_m, rng.uniform(6, 7.5)),
                (_tree, plot_m + 8, 4.0),
            ):
                if rng.random() < 0.85:
                    left_m, yaw = side * (half_road_m + back_m), np.pi * (side < 0)
                    pose = np.array([along_m, left_m, ROAD_Z_M, 0, 0, 0, yaw])
                    parts.append(make(int(rng.integers(_PROP_KINDS))).placed(pose))
    parts.append(_markings())
    owners, names, boxes = [-1] * len(parts), [], np.zeros((0, 7))
    for kind, x, y, yaw in road_users:
        shape = MAKERS[kind](rng)
        floor_m = ROAD_Z_M + _KERB_M * (abs(y) > half_road_m)
        box = np.array([x, y, floor_m + shape.size_m[2] / 2, *shape.size_m, yaw])
        if (
            footprint_intersection_m2(box + _ELBOW_ROOM, np.vstack([_OWN_VEHICLE, boxes])).max()
            < 1e-6
        ):
            owners.append(len(boxes))
            names.append(shape.name)
            boxes = np.vstack([boxes, box])
            parts.append(shape.mesh.placed(box))
    sizes = [len(part.triangles) for part in parts]
    return Street(Mesh.joined(parts), np.array(names, np.str_), boxes, np.repeat(owners, sizes))


def random_street(rng: Generator) -> Street:
    """Parked and moving cars, people on the pavements and crossing, cyclists, and clutter."""
    half_m, busy = rng.uniform(4.5, 9), rng.uniform(0.3, 1.3)
    users: list[Placement] = []

    def add(
        kind: str, usual: float, across_m: tuple[float, float], turn_rad: float, reach_m: float
    ) -> None:
        for _ in range(rng.poisson(usual * busy)):
            y = rng.choice([-1, 1]) * rng.uniform(*across_m)
            x = rng.uniform(2, reach_m) * (1 if rng.random() < 0.85 else -1)
            users.append((kind, x, y, np.pi * (y > 0) + rng.normal(0, turn_rad)))

    add("Car", 7, (half_m - 1.3, half_m - 1), 0.04, 60)
    add("Car", 5, (0, half_m - 3), 0.06, 60)
    add("Car", 1.5, (0, half_m + 2), 2, 50)
    add("Pedestrian", 4, (half_m + 0.4, half_m + 3), 1, 40)
    add("Pedestrian", 1.5, (0, half_m), 2, 35)
    add("Cyclist", 2, (1.5, half_m - 0.5), 0.2, 45)
    add("Clutter", 6, (half_m + 0.8, half_m + 4.5), 1, 55)
    return street(users, rng, half_m)


@cache
def _markings() -> Mesh:
    return Mesh.joined(
        [cuboid((x, 1.8, ROAD_Z_M), (3, 0.12, 0.004), (0.9, 0.9, 0.9)) for x in range(0, 120, 8)]
    )


@cache
def _house(kind: int) -> Mesh:
    """Its front is along x, and it lies to the left of that."""
    rng = np.random.default_rng(kind)
    height_m = rng.uniform(6, 12)
    wall = np.array([0.75, 0.66, 0.56]) + rng.normal(0, 0.06) + rng.normal(0, 0.03, 3)
    windows = [
        cuboid((along, 0, up), (1.3, 0.06, 1.4), (0.15, 0.2, 0.26))
        for along in (-4.5, -1.5, 1.5, 4.5)
        for up in np.arange(1.9, height_m - 1, 3)
    ]
    return Mesh.joined([cuboid((0, 5, height_m / 2), (14, 10, height_m), wall), *windows])


@cache
def _tree(kind: int) -> Mesh:
    rng, crown = np.random.default_rng(kind), np.array([0, 0, 5])
    leaves = [
        ball(crown + rng.normal(0, 0.7, 3), 0.9, (0.2, rng.uniform(0.35, 0.5), 0.15))
        for _ in range(12)
    ]
    return Mesh.joined([tube((0, 0, 0), crown, [0.18, 0.12], (0.3, 0.22, 0.15)), *leaves])
