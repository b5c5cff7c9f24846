"""A spinning LiDAR and a pinhole camera, both at work in a mesh world."""

import numpy as np
from numpy.random import Generator

from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.calibration import Calibration
from steadysight.simulation.ray_casting import RayCaster
from steadysight.simulation.rays import directions_of, pixel_rays

# Two banks of 32, as on the 64-beam sensor that recorded KITTI.
_ELEVATIONS_DEG = np.r_[np.linspace(2, -8.33, 32), np.linspace(-8.83, -24.33, 32)]
_PULSE_GAP_DEG, _MAX_RANGE_M = 0.18, 80.0
_SUN = np.array([-0.45, 0.5, 0.74])
_HAZE, _ZENITH = np.array([0.82, 0.87, 0.93]), np.array([0.4, 0.6, 0.9])


def lidar_scan(world: RayCaster, rng: Generator, half_view_deg: float = 180.0) -> Floats:
    """(N, 4) returns to a sensor at the origin."""
    bearings_deg = np.arange(-half_view_deg, half_view_deg, _PULSE_GAP_DEG)
    bearing, elevation = (np.radians(a).ravel() for a in np.meshgrid(bearings_deg, _ELEVATIONS_DEG))
    directions = directions_of(np.stack([bearing, elevation], 1))
    range_m = world.echoes_m(np.zeros(3), directions, rng)
    back = range_m < _MAX_RANGE_M
    xyz = directions[back] * range_m[back, None]
    return np.column_stack([xyz, np.full(len(xyz), 0.3)]).astype(np.float32)


def photograph(world: RayCaster, calibration: Calibration, size_hw: tuple[int, int]) -> Pixels:
    """Flat colours under one sun, with shadows and haze."""
    origin, directions = pixel_rays(calibration, *np.indices(size_hw).reshape(2, -1))
    hits = world.cast(origin, directions)
    hit = np.isfinite(hits.range_m)
    range_m = np.where(hit, hits.range_m, 0)[:, None]
    normal = hits.normal * -np.sign((hits.normal * directions).sum(1, keepdims=True))
    surface = origin + directions * range_m + 0.02 * normal
    sunlit = np.isinf(world.cast(surface, np.broadcast_to(_SUN, surface.shape)).range_m)
    light = 0.55 + 0.6 * (normal @ _SUN).clip(0) * sunlit
    clear = np.exp(-range_m / 400)
    solid = world.mesh.colours[hits.triangle] * light[:, None] * clear + _HAZE * (1 - clear)
    sky = _HAZE + (_ZENITH - _HAZE) * (directions[:, 2:] * 4).clip(0, 1)
    rgb: Pixels = (np.where(hit[:, None], solid, sky).clip(0, 1) * 255).astype(np.uint8)
    return rgb.reshape(*size_hw, 3)
