"""Changes to a whole scan that leave its labels true."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from steadysight.scene.arrays import Bools, Floats
from steadysight.scene.boxes import turn
from steadysight.training.scenes import Scene


def thinning(rays: Floats, rng: Generator) -> Bools:
    """Which of (N, 3) rays a poorer sensor would keep: fewer beams, or lost echoes."""
    kind = rng.random()
    if kind < 0.12:
        elevation_deg = np.degrees(np.arctan2(rays[:, 2], np.hypot(rays[:, 0], rays[:, 1])))
        on_beam: Bools = (elevation_deg + rng.random()) % rng.uniform(0.7, 1.4) < 0.4
        # Beams that were thinned already may all fall in the gaps.
        return on_beam if on_beam.mean() > 0.15 else np.ones_like(on_beam)
    return rng.random(len(rays)) < (rng.uniform(0.4, 1) if kind < 0.35 else 1)


def augment_scene(scene: Scene, rng: Generator, max_turn_rad: float) -> Scene:
    """Thin, mirror, scale and turn a scene about the sensor, and put it on a slight slope."""
    scene = scene.where(thinning(scene.xyz - scene.sensor, rng))
    side, scale = rng.choice([-1, 1]), rng.uniform(0.96, 1.04)
    yaw = np.float32(rng.uniform(-max_turn_rad, max_turn_rad))
    slope, lift_m = rng.normal(0, 0.006, 2), rng.normal(0, 0.08)

    def moved(xyz: Floats) -> Floats:
        new: Floats = turn(xyz * np.array([scale, scale * side, scale], np.float32), yaw)
        new[:, 2] += slope[0] * new[:, 0] + slope[1] * new[:, 1] + lift_m
        return new

    xyz = moved(scene.xyz)
    xyz += rng.standard_normal(xyz.shape, np.float32) * rng.uniform(0, 0.012)
    boxes = scene.boxes
    boxes = np.hstack([moved(boxes[:, :3]), boxes[:, 3:6] * scale, boxes[:, 6:] * side + yaw])
    return replace(scene, xyz=xyz, boxes=boxes.astype(np.float32))
