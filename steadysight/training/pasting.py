"""Adding real and simulated objects to a scan, with the shadows that they would cast."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from steadysight.scene.arrays import Floats, Ints
from steadysight.scene.boxes import from_box_frame, points_inside, to_box_frame
from steadysight.scene.overlap import footprint_intersection_m2
from steadysight.simulation.ray_casting import RayCaster, road_height_m
from steadysight.simulation.shapes import MAKERS
from steadysight.training.scenes import BACKGROUND, Scene, Scenes

_BEAM_GAP_RAD, _PULSE_GAP_RAD = np.radians(0.4), np.radians(0.18)
_BEARING_RAD = 0.72
_MIN_POINTS = 5
_SHAPES_PER_KIND = 250
# Attempts to a scene; many find no room.
_REAL_ATTEMPTS = {"car": 22}
_OTHER_REAL_ATTEMPTS = 3
_SIMULATED_ATTEMPTS = {"Car": 4, "Pedestrian": 5, "Cyclist": 3, "Clutter": 3}


class _Cutout(NamedTuple):
    box: Floats
    local_xyz: Floats


class _Canvas:
    """A scene being added to. Points are kept by bearing, so an object's wedge is one slice."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        bearing = np.arctan2(scene.xyz[:, 1], scene.xyz[:, 0])
        order = np.argsort(bearing)
        self.bearing, self.xyz = bearing[order], scene.xyz[order]
        self.unlabelled = scene.unlabelled[order]
        self.kept = np.ones(len(order), bool)
        self.boxes, self.classes = scene.boxes, scene.classes

    def settle(self, box: Floats) -> Ints | None:
        """Stand `box` on the ground and give the rows in its wedge, or None if there is no room."""
        radius_m = np.hypot(box[3], box[4]) / 2 + 0.3
        crowd = self.boxes[np.hypot(*(self.boxes[:, :2] - box[:2]).T) < radius_m + self.boxes[:, 3]]
        roomy = box + np.array([0, 0, 0, 0.2, 0.2, 0, 0], np.float32)
        if len(crowd) and footprint_intersection_m2(roomy, crowd).max() > 1e-3:
            return None
        half_rad = np.arcsin(min(radius_m / np.hypot(box[0], box[1]), 1))
        ends = np.arctan2(box[1], box[0]) + np.array([-half_rad, half_rad], np.float32)
        rows = np.arange(*np.searchsorted(self.bearing, ends))
        rows = rows[self.kept[rows]]
        xyz = self.xyz[rows]
        ground_m = road_height_m(xyz, box, radius_m + 1.5)
        ground_m = 0.0 if np.isnan(ground_m) else ground_m
        near = xyz[np.abs(xyz[:, 0] - box[0]) < radius_m]
        box[2] = ground_m + box[5] / 2
        solid = points_inside(near[near[:, 2] > ground_m + 0.3], box, 0.05).sum()
        return rows if len(rows) and abs(ground_m) < 1.0 and solid <= 2 else None

    def add(self, box: Floats, number: int, xyz: Floats, hidden: Ints) -> None:
        self.kept[hidden] = False
        bearing = np.arctan2(xyz[:, 1], xyz[:, 0])
        order = np.argsort(bearing)
        at = np.searchsorted(self.bearing, bearing[order])
        self.bearing = np.insert(self.bearing, at, bearing[order])
        self.xyz = np.insert(self.xyz, at, xyz[order], axis=0)
        self.kept = np.insert(self.kept, at, True)
        self.unlabelled = np.insert(self.unlabelled, at, False)
        self.boxes, self.classes = np.vstack([self.boxes, box]), np.append(self.classes, number)

    def finished(self) -> Scene:
        xyz = self.xyz[self.kept]
        raised = xyz[xyz[:, 2] > -1.5]
        # Later objects may have hidden earlier ones altogether.
        seen = [
            points_inside(raised[np.abs(raised[:, 0] - box[0]) < box[3]], box).sum() >= 2
            for box in self.boxes
        ]
        kept = np.array(seen, bool)
        return Scene(
            xyz, self.unlabelled[self.kept], self.boxes[kept], self.classes[kept], self.scene.plane
        )


class Paster:
    def __init__(self, scenes: Scenes, seed: int) -> None:
        self.scenes = scenes
        self.cutouts: list[list[_Cutout]] = [[] for _ in scenes.classes]
        weights: list[list[float]] = [[] for _ in scenes.classes]
        for index in tqdm(range(len(scenes.samples)), "reading scans", leave=False, disable=None):
            scene = scenes.load(index)
            for box, number in zip(scene.boxes, scene.classes, strict=True):
                local = to_box_frame(scene.xyz[points_inside(scene.xyz, box, 0.15)], box)
                # Ground cut to the label's outline would give the label away.
                local = local[local[:, 2] > 0.17 - box[5] / 2]
                if number != BACKGROUND and len(local) >= 2 * _MIN_POINTS:
                    self.cutouts[number].append(_Cutout(box, local))
                    weights[number].append(scenes.weights[index])
        self.chances = [np.array(each) / (sum(each) or 1) for each in weights]

        rng = np.random.default_rng(seed)
        self.numbers = {name.lower(): number for number, name in enumerate(scenes.classes)}
        self.shapes = {
            kind: [make(rng) for _ in range(_SHAPES_PER_KIND)]
            for kind, make in MAKERS.items()
            if kind.lower() in self.numbers or kind == "Clutter"
        }

    def draw(self, rng: Generator) -> Scene:
        canvas = _Canvas(self.scenes.load(self.scenes.pick(rng)))
        for kind in self.shapes:
            for _ in range(_SIMULATED_ATTEMPTS[kind]):
                self._cast(canvas, kind, rng)
        for name, number in self.numbers.items():
            cutouts, attempts = self.cutouts[number], _REAL_ATTEMPTS.get(name, _OTHER_REAL_ATTEMPTS)
            for index in (
                rng.choice(len(cutouts), attempts, p=self.chances[number]) if cutouts else []
            ):
                _paste(canvas, cutouts[index], number, rng)
        return canvas.finished()

    def _cast(self, canvas: _Canvas, kind: str, rng: Generator) -> None:
        shape = self.shapes[kind][rng.integers(_SHAPES_PER_KIND)]
        range_m, bearing = rng.triangular(5, 14, 58), rng.uniform(-_BEARING_RAD, _BEARING_RAD)
        along_road = rng.normal(0, 0.15) + np.pi * rng.integers(2)
        yaw = along_road if rng.random() < 0.4 else rng.uniform(-np.pi, np.pi)
        centre = [range_m * np.cos(bearing), range_m * np.sin(bearing), 0]
        box = np.array([*centre, *shape.size_m, yaw], np.float32)
        if (rows := canvas.settle(box)) is not None:
            caster = RayCaster(shape.mesh)
            hidden, xyz = caster.intercept(box, canvas.scene.sensor, canvas.xyz[rows], rng)
            if len(xyz) >= _MIN_POINTS:
                canvas.add(box, self.numbers.get(kind.lower(), BACKGROUND), xyz, rows[hidden])


def _paste(canvas: _Canvas, cutout: _Cutout, number: int, rng: Generator) -> None:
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
    local = local[on_beam & (rng.random(len(local)) < 1 / further)]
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
        canvas.add(box, number, xyz[visible], rows[ranges_m[count:] > nearest_m[0, ray[count:]]])


def _spherical(rays: Floats) -> tuple[Floats, Floats, Floats]:
    """Bearing, elevation and horizontal range."""
    range_m = np.hypot(rays[:, 0], rays[:, 1])
    return np.arctan2(rays[:, 1], rays[:, 0]), np.arctan2(rays[:, 2], range_m), range_m
