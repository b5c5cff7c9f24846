"""A spinning LiDAR and a pinhole camera, both at work in a mesh world."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.random import Generator

from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.calibration import Calibration
from steadysight.scene.errors import InputError
from steadysight.scene.objects import PLAIN_CAMERA
from steadysight.simulation.mesh import Mesh
from steadysight.simulation.ray_casting import RayCaster
from steadysight.simulation.rays import directions_of, pixel_rays

CAMERA = PLAIN_CAMERA.calibration(np.eye(4))
SUN = (-0.45, 0.5, 0.74)
_MAX_RANGE_M = 80.0
_SHADE = 0.55
_HAZE, _ZENITH = np.array([0.82, 0.87, 0.93]), np.array([0.4, 0.6, 0.9])
_SKY_SHADES = 64


@dataclass(frozen=True)
class Lidar:
    """By default, like the one that recorded KITTI."""

    beams: int = 64
    elevations_deg: tuple[float, float] = (-24.33, 2.0)
    pulse_gap_deg: float = 0.18

    def __post_init__(self) -> None:
        low, high = self.elevations_deg
        if not (
            16 <= self.beams <= 128 and -90 < low < high < 90 and 0.05 <= self.pulse_gap_deg <= 2
        ):
            raise InputError(
                "a LiDAR has 16 to 128 beams, rising elevations within 90 degrees, "
                "and pulses 0.05 to 2 degrees apart"
            )

    @cached_property
    def directions(self) -> Floats:
        """Beam after beam from the top, each from straight ahead. The upper half is denser."""
        low, high = self.elevations_deg
        elevations_deg = np.interp(
            np.linspace(0, 1, self.beams), (0, 0.5, 1), (high, 0.6 * high + 0.4 * low, low)
        )
        angles = np.meshgrid(np.arange(0.01, 360, self.pulse_gap_deg), elevations_deg)
        return directions_of(np.radians(np.stack(angles, -1).reshape(-1, 2))).astype(np.float32)

    def scan(self, world: RayCaster, rng: Generator, directions: Floats | None = None) -> Floats:
        """(N, 4) returns to a sensor at the origin, along its own `directions` or some of them."""
        directions = self.directions if directions is None else directions
        range_m, reflectance = world.echoes(np.zeros(3), directions, rng)
        back = range_m < _MAX_RANGE_M
        return np.column_stack([directions[back] * range_m[back, None], reflectance[back]]).astype(
            np.float32
        )


def face_light(mesh: Mesh, eye: Floats, sun: Floats) -> Floats:
    """(T,) how bright the side of each triangle that `eye` sees is, where the sun reaches it."""
    a, b, c = mesh.vertices[mesh.triangles].transpose(1, 0, 2)
    normal = np.cross(b - a, c - a)
    facing = np.sign((normal * (eye - a)).sum(1)) / (np.linalg.norm(normal, axis=1) + 1e-12)
    light: Floats = _SHADE + 0.6 * (normal @ sun * facing).clip(0)
    return light


@lru_cache(2)
def _view(calibration: Calibration, size_hw: tuple[int, int]) -> tuple[Floats, Floats]:
    origin, directions = pixel_rays(calibration, *np.indices(size_hw).reshape(2, -1))
    return origin, directions.astype(np.float32)


def photograph(
    world: RayCaster,
    calibration: Calibration,
    size_hw: tuple[int, int],
    sun: tuple[float, float, float] = SUN,
) -> Pixels:
    """Flat colours under one sun. Shadows are cast from every third pixel, which is enough."""
    origin, directions = _view(calibration, size_hw)
    hits, towards_sun = world.cast(origin, directions), np.array(sun) / np.linalg.norm(sun)
    some = np.arange(len(directions)).reshape(size_hw)[::3, ::3]
    surface = origin + directions[some.ravel()] * (
        hits.range_m[some.ravel(), None].clip(max=1e3) - 0.05
    )
    sunlit = np.isinf(world.cast(surface, np.broadcast_to(towards_sun, surface.shape)).range_m)
    sunlit = (
        sunlit.reshape(some.shape).repeat(3, 0).repeat(3, 1)[: size_hw[0], : size_hw[1]].ravel()
    )

    # Every pixel is one entry of a palette: a triangle in shade or in the sun, or a band of sky.
    mesh = world.mesh
    sky = np.linspace(_HAZE, _ZENITH, _SKY_SHADES)
    palette = np.vstack(
        [mesh.colours * _SHADE, mesh.colours * face_light(mesh, origin, towards_sun)[:, None], sky]
    )
    height = (directions[:, 2] * 4 * _SKY_SHADES).clip(0, _SKY_SHADES - 1).astype(int)
    count = len(mesh.triangles)
    entries = np.where(np.isinf(hits.range_m), 2 * count + height, hits.triangle + count * sunlit)
    rgb: Pixels = (palette.clip(0, 1) * 255).astype(np.uint8).take(entries, 0)
    return rgb.reshape(*size_hw, 3)
