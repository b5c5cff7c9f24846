"""Whole simulated frames, with their labels."""

import numpy as np
from numpy.random import Generator

from steadysight.scene.arrays import Floats
from steadysight.scene.frame import Frame
from steadysight.scene.objects import KITTI_IMAGE_HW, Objects
from steadysight.simulation.ray_casting import RayCaster
from steadysight.simulation.sensors import CAMERA, Lidar, photograph
from steadysight.simulation.street import Street, random_street

_MIN_VISIBLE = 0.1


def simulate(rng: Generator, lidar: Lidar | None = None) -> tuple[Frame, Objects]:
    """A 360 degree scan and an image. As in KITTI, only what the camera sees is labelled."""
    scene = random_street(rng)
    world = RayCaster(scene.mesh)
    sun = (rng.uniform(-1, 1), rng.uniform(-1, 1), rng.uniform(0.5, 1.2))
    frame = Frame(
        (lidar or Lidar()).scan(world, rng), photograph(world, CAMERA, KITTI_IMAGE_HW, sun), CAMERA
    )
    visible = _visible_shares(scene, world)
    kept = (scene.names != "Clutter") & (visible > _MIN_VISIBLE)
    labels = Objects.in_view(
        scene.names[kept],
        scene.boxes[kept],
        np.ones(kept.sum()),
        CAMERA,
        KITTI_IMAGE_HW,
        occlusion_level(visible[kept]),
    )
    return frame, labels


def occlusion_level(visible_share: Floats) -> Floats:
    """KITTI's: 0 visible, 1 partly hidden, 2 largely hidden."""
    level: Floats = (visible_share < 0.85) * 1.0 + (visible_share < 0.45)
    return level


def _visible_shares(scene: Street, world: RayCaster) -> Floats:
    """Of the rays at each object's triangles, those that meet that object first."""
    own = np.flatnonzero(scene.owners >= 0)
    if not len(own):
        return np.zeros(0)
    middles = scene.mesh.vertices[scene.mesh.triangles[own]].mean(1)
    hits = world.cast(np.zeros(3), middles / np.linalg.norm(middles, axis=1, keepdims=True))
    owners = scene.owners[own]
    return np.bincount(owners, scene.owners[hits.triangle] == owners) / np.bincount(owners)
