"""Adding real and simulated objects to a scan, with the shadows that they would cast."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from steadysight.scene.arrays import Floats
from steadysight.scene.boxes import from_box_frame, is_vehicle, points_inside, to_box_frame
from steadysight.simulation.ray_casting import RayCaster
from steadysight.simulation.rays import directions_of
from steadysight.simulation.shapes import MAKERS, Shape
from steadysight.training.bad_conditions import worsen_scan
from steadysight.training.canvas import Canvas
from steadysight.training.decoys import odd_object, spoofed_part
from steadysight.training.scenes import BACKGROUND, Scene, Scenes

_BEAM_GAP_RAD, _PULSE_GAP_RAD = np.radians(0.4), np.radians(0.18)
_BEARING_RAD = 0.72
_MIN_POINTS = 5
_SHAPES_PER_KIND = 250
# Attempts to a scene; many find no room.
_REAL_ATTEMPTS = {"car": 22}
_OTHER_REAL_ATTEMPTS = 3
_GHOST_ATTEMPTS, _ROAD_OBJECT_ATTEMPTS, _LOADED_SHARE = 12, 2, 0.15
_TOP_BEAM_RAD = np.radians(2.5)
_SIMULATED_ATTEMPTS = {"Car": 4, "Pedestrian": 5, "Cyclist": 3, "Clutter": 3}


class _Cutout(NamedTuple):
    box: Floats
    local_xyz: Floats
    reflectance: Floats


class Paster:
    def __init__(
        self, scenes: Scenes, seed: int, hardening: Collection[str] = (), simulated: bool = True
    ) -> None:
        self.scenes, self.hardening = scenes, hardening
        self.cutouts: list[list[_Cutout]] = [[] for _ in scenes.classes]
        weights: list[list[float]] = [[] for _ in scenes.classes]
        for index in tqdm(range(len(scenes.samples)), "reading scans", leave=False, disable=None):
            scene = scenes.load(index)
            for box, number in zip(scene.boxes, scene.classes, strict=True):
                # Ground cut to the label's outline would give the label away.
                raised = scene.xyz[:, 2] > box[2] + 0.17 - box[5] / 2
                own = points_inside(scene.xyz, box, 0.15) & raised
                local = to_box_frame(scene.xyz[own], box)
                if number != BACKGROUND and len(local) >= 2 * _MIN_POINTS:
                    self.cutouts[number].append(_Cutout(box, local, scene.reflectance[own]))
                    weights[number].append(scenes.weights[index])
        self.chances = [np.array(each) / (sum(each) or 1) for each in weights]

        rng = np.random.default_rng(seed)
        self.numbers = {name.lower(): number for number, name in enumerate(scenes.classes)}
        self.shapes = {
            kind: [make(rng) for _ in range(_SHAPES_PER_KIND)]
            for kind, make in MAKERS.items()
            if simulated and (kind.lower() in self.numbers or kind == "Clutter")
        }
        odd = range(_SHAPES_PER_KIND if "objects" in hardening else 0)
        self.loads = [
            odd_object(rng, np.array([0.4, 0.4, 0.3]), np.array([2.8, 1.8, 1.3])) for _ in odd
        ]
        self.litter = [
            odd_object(rng, np.array([0.4, 0.4, 0.4]), np.array([1.1, 1.1, 1.9])) for _ in odd
        ]
        self.phantoms = [
            MAKERS["Car"](rng) for _ in range(_SHAPES_PER_KIND * ("ghosts" in hardening))
        ]

    def draw(self, rng: Generator) -> Scene:
        canvas = Canvas(self.scenes.load(self.scenes.pick(rng)))
        for kind, shapes in self.shapes.items():
            for _ in range(_SIMULATED_ATTEMPTS[kind]):
                _cast(canvas, _any(shapes, rng), self.numbers.get(kind.lower(), BACKGROUND), rng)
        for _ in range(_ROAD_OBJECT_ATTEMPTS * bool(self.litter)):
            _cast(canvas, _any(self.litter, rng), BACKGROUND, rng)
        for name, number in self.numbers.items():
            cutouts, attempts = self.cutouts[number], _REAL_ATTEMPTS.get(name, _OTHER_REAL_ATTEMPTS)
            for index in (
                rng.choice(len(cutouts), attempts, p=self.chances[number]) if cutouts else []
            ):
                _paste(canvas, cutouts[index], number, rng)
        for box in canvas.boxes[is_vehicle(canvas.boxes) & (canvas.classes != BACKGROUND)]:
            if self.loads and rng.random() < _LOADED_SHARE:
                _load_roof(canvas, box, _any(self.loads, rng), rng)
        # Last, since a later object's shadow would make a ghost look like a half-hidden car.
        for _ in range(_GHOST_ATTEMPTS * bool(self.phantoms)):
            _spoof(canvas, _any(self.phantoms, rng), rng)
        return worsen_scan(canvas.finished(), self.hardening, rng)


def _any(shapes: list[Shape], rng: Generator) -> Shape:
    return shapes[rng.integers(len(shapes))]


def _somewhere(shape: Shape, range_m: float, rng: Generator) -> Floats:
    bearing = rng.uniform(-_BEARING_RAD, _BEARING_RAD)
    along_road = rng.normal(0, 0.15) + np.pi * rng.integers(2)
    yaw = along_road if rng.random() < 0.4 else rng.uniform(-np.pi, np.pi)
    centre = [range_m * np.cos(bearing), range_m * np.sin(bearing), 0]
    return np.array([*centre, *shape.size_m, yaw], np.float32)


def _paint(xyz: Floats, rng: Generator) -> Floats:
    """Reflectance. As on real cars and clothes, anything from none to most of it reads as zero."""
    return rng.normal(rng.uniform(-0.05, 0.4), 0.15, len(xyz)).clip(0, 1)


def _cast(canvas: Canvas, shape: Shape, number: int, rng: Generator) -> None:
    box = _somewhere(shape, rng.triangular(5, 14, 58), rng)
    if (rows := canvas.settle(box)) is not None:
        hidden, xyz = RayCaster(shape.mesh).intercept(
            box, canvas.scene.sensor, canvas.xyz[rows], rng
        )
        if len(xyz) >= _MIN_POINTS:
            canvas.add(box, number, xyz, _paint(xyz, rng), rows[hidden])


def _spoof(canvas: Canvas, shape: Shape, rng: Generator) -> None:
    """A ghost stops only its own few rays. Where those are most of them, it is a car."""
    box, sensor = _somewhere(shape, rng.uniform(5, 19), rng), canvas.scene.sensor
    if (rows := canvas.settle(box)) is None:
        return
    hidden, surface = RayCaster(shape.mesh).intercept(box, sensor, canvas.xyz[rows], rng)
    if len(surface) > _MIN_POINTS and len(
        ghost := spoofed_part(surface - sensor, rng)
    ) < 0.45 * len(hidden):
        replaced = rng.choice(rows[hidden], len(ghost), replace=False)
        canvas.add(box, BACKGROUND, ghost + sensor, np.full(len(ghost), 0.3), replaced)


def _load_roof(canvas: Canvas, car: Floats, shape: Shape, rng: Generator) -> None:
    """It is scanned on a lattice of its own, since the scan has no rays where they met the sky."""
    sensor, caster = canvas.scene.sensor, RayCaster(shape.mesh)
    centre = car[:3] + np.append(
        rng.normal(0, 0.15, 2), (car[5] + shape.size_m[2]) / 2 - rng.uniform(0, 0.1)
    )
    box = np.array([*centre, *shape.size_m, car[6] + rng.normal(0, 0.1)], np.float32)
    radius_m, (bearing, elevation, range_m) = (
        float(np.hypot(box[3], box[4])) / 2,
        _spherical(box[None, :3] - sensor),
    )
    rows, half_rad = canvas.wedge(box, radius_m), radius_m / range_m[0]
    across = bearing[0] + np.arange(-half_rad, half_rad, _PULSE_GAP_RAD)
    up = np.arange(
        _TOP_BEAM_RAD - rng.random() * _BEAM_GAP_RAD, elevation[0] - 2 * half_rad, -_BEAM_GAP_RAD
    )
    if len(rows) and len(up):
        lattice = directions_of(np.stack(np.meshgrid(across, up), -1).reshape(-1, 2))
        hidden, _ = caster.intercept(box, sensor, canvas.xyz[rows], rng)
        _, xyz = caster.intercept(box, sensor, sensor + 200 * lattice, rng)
        canvas.add(box, BACKGROUND, xyz, _paint(xyz, rng), rows[hidden])


def _paste(canvas: Canvas, cutout: _Cutout, number: int, rng: Generator) -> None:
    """Swing a real object round the sensor, and perhaps away, so that it shows the same side."""
    side = rng.choice([-1, 1])
    old_range_m, old_bearing = np.hypot(*cutout.box[:2]), np.arctan2(cutout.box[1], cutout.box[0])
    further = rng.uniform(1, max(min(2.5, 55 / old_range_m), 1)) if rng.random() < 0.45 else 1.0
    bearing = rng.uniform(-_BEARING_RAD, _BEARING_RAD)
    stretch = 1 + rng.normal(0, [0.04, 0.025, 0.03])
    centre = old_range_m * further * np.array([np.cos(bearing), np.sin(bearing), 0])
    yaw = bearing + side * (cutout.box[6] - old_bearing)
    box = np.array([*centre, *(cutout.box[3:6] * stretch), yaw], np.float32)
    if (rows := canvas.settle(box)) is None:
        return
    box[2] += rng.normal(0, 0.04)
    local = cutout.local_xyz
    # Further off, fewer beams cross it and fewer pulses of each.
    old_rays = _spherical(from_box_frame(local, cutout.box) - canvas.scene.sensor)
    on_beam = (old_rays[1] / (_BEAM_GAP_RAD * further) + rng.random()) % 1 < 1 / further
    kept = on_beam & (rng.random(len(local)) < 1 / further)
    local, reflectance = local[kept], cutout.reflectance[kept]
    if len(local) < _MIN_POINTS:
        return
    xyz = from_box_frame(local * stretch * (1, side, 1), box).astype(np.float32)

    bearings, elevations, ranges_m = _spherical(
        np.vstack([xyz, canvas.xyz[rows]]) - canvas.scene.sensor
    )
    across = ((bearings - bearings.min()) / (1.5 * _PULSE_GAP_RAD)).astype(int)
    up = ((elevations - elevations.min()) / (1.2 * _BEAM_GAP_RAD)).astype(int)
    ray = across * (up.max() + 1) + up
    count = len(xyz)
    nearest_m = np.full((2, ray.max() + 1), np.inf, np.float32)
    np.minimum.at(nearest_m[0], ray[:count], ranges_m[:count])
    np.minimum.at(nearest_m[1], ray[count:], ranges_m[count:])
    visible = ranges_m[:count] < nearest_m[1, ray[:count]] + 2.0
    if visible.sum() >= max(_MIN_POINTS, 0.25 * count):
        hidden = rows[ranges_m[count:] > nearest_m[0, ray[count:]]]
        canvas.add(box, number, xyz[visible], reflectance[visible], hidden)


def _spherical(rays: Floats) -> tuple[Floats, Floats, Floats]:
    """Bearing, elevation and horizontal range."""
    range_m = np.hypot(rays[:, 0], rays[:, 1])
    return np.arctan2(rays[:, 1], rays[:, 0]), np.arctan2(rays[:, 2], range_m), range_m
