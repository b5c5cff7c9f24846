"""Procedural road users and clutter. Each faces along x and is centred on its label."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from steadysight.scene.arrays import Floats
from steadysight.simulation.mesh import Mesh, ball, cuboid, loft, tube

_RUBBER, _GLASS, _SKIN = (0.06, 0.06, 0.07), (0.10, 0.14, 0.18), (0.75, 0.58, 0.48)


@dataclass(frozen=True, eq=False)
class Shape:
    name: str
    mesh: Mesh
    size_m: Floats  # (3,) length, width and height of its label


def car(rng: Generator) -> Shape:
    """A hatchback, saloon, estate or van."""
    style = rng.choice(4, p=[0.42, 0.23, 0.25, 0.1])
    usual_m = [(3.65, 1.6, 1.49), (4.2, 1.66, 1.45), (4.2, 1.66, 1.55), (4.7, 1.82, 1.95)][style]
    size_m = np.array(usual_m) * (1 + rng.normal(0, 0.035) + rng.normal(0, [0.05, 0.02, 0.04]))
    length, width, height = size_m * rng.uniform([0.96, 0.98, 0.95], [1.03, 1.06, 1.01])
    # From tail to nose: where the rear window and the windscreen start and end.
    cabin = np.array([(0.03, 0.16, 0.56, 0.76), (0.13, 0.3, 0.55, 0.73)] * 2)[style]
    cabin = {2: [0.03, 0.13, 0.57, 0.74], 3: [0.02, 0.08, 0.7, 0.86]}.get(int(style), cabin)
    cabin = np.sort(np.clip(cabin + rng.normal(0, 0.015, 4), 0.02, 0.9))
    belt, sill = height * rng.uniform(0.58, 0.68), rng.uniform(0.16, 0.26)
    along = np.sort([0, 0.01, *cabin, cabin[1:3].mean(), 0.93, 0.98, 1])
    top = np.interp(
        along,
        [0, *cabin[:2], cabin[1:3].mean(), *cabin[2:], 0.93, 0.98, 1],
        [0.6, belt, height - 0.06, height, height - 0.05, belt, belt * 0.86, belt * 0.72, 0.5],
    )
    half = width / 2 * np.interp(along, [0, 0.03, 0.2, 0.8, 0.93, 1], [0.7, 0.88, 1, 1, 0.9, 0.55])
    shoulder = np.minimum(top - 0.05, belt)
    roof = np.where(top > belt + 0.1, rng.uniform(0.66, 0.8), 0.8)
    y = np.stack([half * 0.94, half, half * 0.95, half * roof, half * 0.35], 1)
    z = np.stack([sill + 0 * top, (sill + shoulder) / 2, shoulder, top - 0.04, top], 1)
    y, z = np.hstack([y, -y[:, ::-1]]), np.hstack([z, z[:, ::-1]])
    paint = np.clip(rng.uniform(0.1, 0.8) + rng.normal(0, 0.12, 3), 0, 1)
    body = loft(np.stack([0 * y + along[:, None] * length, y, z], -1), paint)

    middle_z = body.vertices[body.triangles, 2].mean(1)
    glass = (middle_z > belt + 0.04) & (middle_z < height - 0.13)
    parts = [
        replace(
            body,
            colours=np.where(glass[:, None], _GLASS, body.colours),
            echo=np.where(glass, rng.uniform(0.1, 0.45), rng.uniform(0.55, 1.2)),
        )
    ]
    for side in (-width / 2, width / 2):
        for x in (0.18 * length, 0.81 * length):
            parts.append(tube((x, side * 0.75, 0.31), (x, side, 0.31), [0.31] * 2, _RUBBER, 0.8))
    return Shape("Van" if style == 3 else "Car", Mesh.joined(parts).centred(), size_m)


def _body(rng: Generator, hip: Floats, neck: Floats, feet: Floats, hands: Floats) -> list[Mesh]:
    girth = rng.uniform(0.85, 1.3)
    coat, trousers = rng.uniform(0.05, 0.7, (2, 3))
    trunk = tube(hip - (0, 0, 0.1), neck, [girth * r for r in (0.13, 0.13, 0.14, 0.1)], coat)
    parts = [replace(trunk, vertices=trunk.vertices * (1, 1.3, 1))]
    parts.append(ball(neck + np.array([0.03, 0, 0.14]), 0.11, _SKIN))
    for side, foot, hand in zip((-1, 1), feet, hands, strict=True):
        for root, end, reach_m, bend, radius, colour in (
            (hip + np.array([0, 0.09 * side, 0]), foot, 0.92, 1, 0.085 * girth, trousers),
            (neck + np.array([0, 0.2 * side, -0.06]), hand, 0.62, -1, 0.055 * girth, coat),
        ):
            slack_m = np.sqrt(max(reach_m**2 - np.sum((end - root) ** 2), 0)) / 2
            joint = (root + end) / 2 + (bend * slack_m, 0, 0)
            parts.append(tube(root, joint, [radius, radius * 0.8], colour))
            parts.append(tube(joint, end, [radius * 0.8, radius * 0.6], colour))
    if rng.random() < 0.3:
        parts.append(ball((hip + 2 * neck) / 3 - (0.18, 0, 0), 0.17, trousers))  # a rucksack
    return parts


def _labelled(rng: Generator, name: str, parts: list[Mesh], usual_m: tuple[float, float]) -> Shape:
    """Labels of people are drawn looser than the body, and lean to one usual size."""
    mesh = Mesh.joined(parts).centred()
    mesh = replace(mesh, vertices=mesh.vertices * np.clip(rng.normal(0.99, 0.055), 0.8, 1.12))
    size_m = np.ptp(mesh.vertices, axis=0) + 0.03
    size_m[:2] = (size_m[:2] + 0.08 + usual_m) / 2 + rng.normal(0, 0.03, 2)
    return Shape(name, mesh, size_m)


def pedestrian(rng: Generator) -> Shape:
    step_m = rng.uniform(-0.4, 0.4) if rng.random() < 0.8 else 0.0
    feet = np.array([[step_m, -0.1, 0], [-step_m, 0.1, 0]])
    hands = np.array([[-0.6 * step_m, -0.26, 0.86], [0.6 * step_m, 0.26, 0.86]])
    hands += rng.normal(0, [0.08, 0.02, 0.05], (2, 3))
    neck = np.array([rng.normal(0.04, 0.04), 0, 1.5])
    parts = _body(rng, np.array([0, 0, 0.9]), neck, feet, hands)
    if rng.random() < 0.25:
        parts.append(cuboid(hands[0] - (0, 0.03, 0.2), (0.35, 0.14, 0.35), _RUBBER))  # a bag
    return _labelled(rng, "Pedestrian", parts, (0.88, 0.64))


def cyclist(rng: Generator) -> Shape:
    crank, lean = rng.uniform(0, 2 * np.pi), rng.uniform(0.1, 0.75)
    pedal = 0.17 * np.array([np.cos(crank), 0, np.sin(crank)])
    feet = np.array([[-0.08, -0.14, 0.3], [-0.08, 0.14, 0.3]]) + np.outer([1, -1], pedal)
    hands = np.array([[0.36, -0.26, 1.05], [0.36, 0.26, 1.05]])
    hip = np.array([-0.27, 0, rng.uniform(0.92, 1.05)])
    parts = _body(rng, hip, hip + 0.56 * np.array([np.sin(lean), 0, np.cos(lean)]), feet, hands)
    rear, front, pedals, stem = (-0.54, 0, 0.34), (0.54, 0, 0.34), (-0.08, 0, 0.3), (0.36, 0, 1.0)
    bars = np.array(
        [(rear, hip), (rear, pedals), (pedals, hip), (pedals, stem), (stem, front), hands]
    )
    parts += [tube(start, end, [0.03, 0.03], (0.3, 0.3, 0.35)) for start, end in bars]
    angles = np.linspace(0, 2 * np.pi, 11)
    rim = 0.31 * np.stack([np.cos(angles), 0 * angles, np.sin(angles)], 1)
    for hub in (rear, front):
        parts += [tube(rim[i] + hub, rim[i + 1] + hub, [0.04, 0.04], _RUBBER) for i in range(10)]
    return _labelled(rng, "Cyclist", parts, (1.76, 0.58))


def clutter(rng: Generator) -> Shape:
    """Things that are no road user, so that looking simulated is no sign of being one."""
    kind, colour = rng.integers(4), rng.uniform(0.2, 0.6, 3)
    if kind == 0:  # a post with a sign
        height = rng.uniform(0.9, 2.8)
        parts = [
            tube((0, 0, 0), (0, 0, height), [rng.uniform(0.04, 0.15)] * 2, colour),
            cuboid((0, 0, height), (0.05, *rng.uniform(0.1, 0.7, 2)), colour),
        ]
    elif kind == 1:  # a bin, a cabinet or a wall
        parts = [cuboid((0, 0, 0), rng.uniform([0.3, 0.3, 0.6], [4.0, 1.6, 2.2]), colour)]
    elif kind == 2:  # a trunk or a column
        radii = list(rng.uniform(0.12, 0.4) * rng.uniform(0.8, 1.2, 4))
        parts = [tube((0, 0, 0), (0, 0, rng.uniform(1.0, 3.0)), radii, colour)]
    else:  # a bush
        spread_m = rng.uniform([0.1, 0.1, 0.2], [1.6, 0.6, 0.7])
        leaves = rng.uniform(-1, 1, (25, 3)) * spread_m
        parts = [ball(centre, rng.uniform(0.1, 0.3), (0.2, 0.35, 0.15)) for centre in leaves]
    mesh = Mesh.joined(parts).centred()
    return Shape("Clutter", mesh, np.ptp(mesh.vertices, axis=0))


MAKERS: dict[str, Callable[[Generator], Shape]] = {
    "Car": car,
    "Pedestrian": pedestrian,
    "Cyclist": cyclist,
    "Clutter": clutter,
}
