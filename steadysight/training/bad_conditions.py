"""Weather and faults for training. The kinds in `HELD_OUT` must stay out of it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from steadysight.corruptions import imaging, lidar_faults, lidar_weather
from steadysight.corruptions.lidar_weather import Fall
from steadysight.scene.arrays import Pixels
from steadysight.training.scenes import Scene


def worsen_scan(scene: Scene, hardening: Collection[str], rng: Generator) -> Scene:
    if not {"weather", "sensor_dropout"} & set(hardening):
        return scene
    points = np.column_stack([scene.xyz - scene.sensor, scene.reflectance, scene.unlabelled])
    kind = rng.random() if "weather" in hardening else 1.0
    if kind < 0.22:
        points = lidar_weather.precipitation(points, Fall.rain(10 ** rng.uniform(-1, 1.3)), rng)
    elif kind < 0.27:
        points = lidar_weather.fog(points, rng.uniform(0.01, 0.07), rng)
    elif kind < 0.39:
        points = lidar_faults.jitter(points, rng.uniform(1, 11), rng)
    if "sensor_dropout" in hardening:
        if rng.random() < 0.12:
            points = lidar_faults.fewer_beams(points, int(rng.integers(14, 48)), rng)
        if rng.random() < 0.15:
            away_rad = np.abs(np.arctan2(points[:, 1], points[:, 0]) - rng.uniform(-0.6, 0.6))
            points = points[away_rad > np.radians(rng.uniform(0.5, 3))]
    if not len(points):
        return scene
    xyz, unlabelled = points[:, :3] + scene.sensor, points[:, 4] > 0
    return replace(scene, xyz=xyz, reflectance=points[:, 3], unlabelled=unlabelled).pruned()


def worsen_image(image: Pixels, hardening: Collection[str], rng: Generator) -> Pixels:
    kind = rng.random() if "weather" in hardening else 1.0
    if kind < 0.08:  # not every image has a scan to give its depth, so that of a flat road is used
        depth_m = np.geomspace([rng.uniform(30, 80)], [5.0], 8)
        return imaging.haze(image, depth_m, rng.uniform(0.005, 0.06))
    if kind < 0.16:
        return imaging.night(image, 10 ** rng.uniform(-3, -1), rng)
    if kind < 0.22:
        return imaging.noise(image, rng.uniform(0.02, 0.2), rng)
    if kind < 0.28:
        return imaging.particles(image, rng.uniform(0.2, 4) * image.size / 3000, 16, rng)
    return image
