"""What fog, rain, snow and a wet road do to a scan.

Points are (N, 4+) in the sensor's frame, with reflectance from 0 to 1 in the fourth column.
Further columns travel with their rows.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from steadysight.corruptions.geometry import at_ranges, on_ground
from steadysight.scene.arrays import Floats
from steadysight.simulation.rays import ranges_m

_LIGHT_M_PER_S, _PULSE_S = 299_792_458.0, 20e-9
_OVERLAP_M = (0.9, 1.0)  # where the receiver's view starts to cover the beam, and covers it all
_TARGET_BACKSCATTER = 1e-6 / np.pi
_LEAST_POWER = 0.9 / 200**2  # a 90% target is just seen at 200 m
_DIVERGENCE_RAD, _BLIND_M, _RANGE_ERROR_M, _SMALLEST_MM = 3e-3, 1.5, 0.09, 0.05
_WATER_INDEX, _ICE_INDEX = 1.328, 1.303
TREAD_MM = 1.2  # of water, that covers all of the asphalt


@lru_cache(64)
def fog_echo(extinction_per_m: float) -> tuple[float, float]:
    """Where the fog's own echo peaks, and its power, in units of a white target's at 1 m."""
    time_s = (np.arange(200) + 0.5) / 200 * 2 * _PULSE_S
    read_m = np.arange(1.0, 12.0, 0.05)
    depth_m = (read_m[:, None] - _LIGHT_M_PER_S * time_s / 2).clip(0.5)
    seen = np.interp(depth_m, _OVERLAP_M, (0, 1)) * np.exp(-2 * extinction_per_m * depth_m)
    power = (
        (np.sin(np.pi * time_s / (2 * _PULSE_S)) ** 2 * seen / depth_m**2).mean(1) * 2 * _PULSE_S
    )
    backscatter = 0.046 * extinction_per_m / np.log(20)
    return float(read_m[power.argmax()]), float(power.max() * backscatter / _TARGET_BACKSCATTER)


def fog(points: Floats, extinction_per_m: float, rng: Generator) -> Floats:
    """A return dims both ways, and gives way to the fog's once that is stronger (Hahner et al.)."""
    range_m = ranges_m(points)
    peak_m, power = fog_echo(extinction_per_m)
    hard, soft = np.exp(-2 * extinction_per_m * range_m), power * range_m**2
    lost = soft > hard
    range_m[lost] = peak_m * 2 ** rng.uniform(-1, 1, lost.sum())
    new = at_ranges(points, range_m)
    new[:, 3] = (points[:, 3] * np.maximum(hard, soft)).clip(max=1)
    return new


class Fall(NamedTuple):
    """Particles of D mm number `density` exp(-`slope` D) to each mm and cubic metre."""

    density: float
    slope: float
    refraction: float

    @classmethod
    def rain(cls, mm_per_h: float) -> "Fall":
        """Marshall and Palmer's sizes."""
        return cls(8000.0, 4.1 * mm_per_h**-0.21, _WATER_INDEX)

    @classmethod
    def snow(cls, mm_per_h: float) -> "Fall":
        """Gunn and Marshall's."""
        return cls(3800 * mm_per_h**-0.87, 2.55 * mm_per_h**-0.48, _ICE_INDEX)

    @property
    def extinction_per_m(self) -> float:
        """Each particle takes out twice its cross-section, being far larger than the wavelength."""
        return np.pi * self.density / self.slope**3 * 1e-6


def precipitation(points: Floats, fall: Fall, rng: Generator) -> Floats:
    """The strongest of the target and the particles in the beam, or nothing (Kilic et al.).

    As in that model, a return of zero reflectance is lost at any rate of fall.
    """
    range_m = ranges_m(points)
    signal = points[:, 3] * np.exp(-2 * fall.extinction_per_m * range_m) / range_m**2 / _LEAST_POWER
    # A table of how many particles nearer than each range outshine each level of signal.
    step_m, levels = 0.25, 2.0 ** (np.arange(64) / 4)
    along_m = np.arange(_BLIND_M, 32, step_m) + step_m / 2
    reflectance = ((fall.refraction - 1) / (fall.refraction + 1)) ** 2
    filling = reflectance * np.exp(-2 * fall.extinction_per_m * along_m) / along_m**2 / _LEAST_POWER
    beam_m, share = _DIVERGENCE_RAD * along_m, levels[:, None] / filling
    least_mm = (1000 * beam_m * np.sqrt(share)).clip(_SMALLEST_MM)
    per_m3 = fall.density / fall.slope * np.exp(-fall.slope * least_mm) * (share <= 1)
    expected = np.cumsum(per_m3 * np.pi / 4 * beam_m**2 * step_m, 1)

    level = (4 * np.log2(signal.clip(1))).round().clip(max=63).astype(int)
    reach = ((range_m - _BLIND_M) / step_m).clip(0, len(along_m) - 1).astype(int)
    wait = rng.standard_exponential(len(points))  # Poisson arrivals, along the expected count
    struck = (wait < expected[level, reach]) & (range_m > _BLIND_M)
    noise_m = (
        rng.standard_normal(len(points), np.float32) * _RANGE_ERROR_M / np.sqrt(2 * signal.clip(1))
    )
    new_m = range_m + noise_m
    first = (expected[level[struck]] < wait[struck, None]).sum(1)
    new_m[struck] = along_m[first] + rng.uniform(-0.5, 0.5, len(first)) * step_m
    new = at_ranges(points, new_m)
    new[:, 3] = (signal.clip(1) * _LEAST_POWER * new_m**2).clip(max=1)
    kept: Floats = new[struck | (signal >= 1)]
    return kept


def water_reflectance(cosine: Floats) -> Floats:
    """Fresnel's, averaged over polarisation, by the cosine of the angle of incidence."""
    inside = np.sqrt(1 - (1 - cosine**2) / _WATER_INDEX**2)
    across = (cosine - _WATER_INDEX * inside) / (cosine + _WATER_INDEX * inside)
    along = (_WATER_INDEX * cosine - inside) / (_WATER_INDEX * cosine + inside)
    mean: Floats = (across**2 + along**2) / 2
    return mean


def wet_ground(points: Floats, water_mm: float, rng: Generator) -> Floats:
    """A film of water mirrors grazing rays away (Hahner et al.); the dimmest then fall silent."""
    ground = np.flatnonzero(on_ground(points))
    if not len(ground):
        return points
    dry, cover = points[ground, 3] + 0.01, min(water_mm / TREAD_MM, 1)
    mirrored = water_reflectance(np.abs(points[ground, 2]) / ranges_m(points[ground]))
    through = (1 - mirrored) ** 2 / (1 - mirrored * dry.clip(max=1))
    wet = dry * (1 - cover + cover * through)
    new = points.copy()
    new[ground, 3] = wet
    return np.delete(new, ground[wet < 0.7 * np.quantile(dry, 0.15)], 0)
