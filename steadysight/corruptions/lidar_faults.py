"""Faults of the LiDAR itself. Points are as in `lidar_weather`."""

import numpy as np
from numpy.random import Generator

from steadysight.corruptions.geometry import BEAMS, at_ranges, beams_of
from steadysight.scene.arrays import Floats
from steadysight.simulation.rays import ranges_m


def missing_beams(points: Floats, kept: float, rng: Generator) -> Floats:
    """Lasers fail at random, leaving `kept` of every 64."""
    alive = rng.permutation(BEAMS) < kept
    return points[alive[beams_of(points) % BEAMS]]


def fewer_beams(points: Floats, kept: float, rng: Generator) -> Floats:
    """A cheaper sensor, with `kept` of every 64 spread evenly."""
    return points[(beams_of(points) + rng.integers(BEAMS)) * int(kept) % BEAMS < kept]


def crosstalk(points: Floats, percent: float, rng: Generator) -> Floats:
    """Another LiDAR's pulses arrive first, and are read as nearer returns on our own rays."""
    range_m = ranges_m(points)
    struck = rng.random(len(points)) < percent / 100
    range_m[struck] *= rng.uniform(0.1, 1, struck.sum())
    return at_ranges(points, range_m)


def lost_echoes(points: Floats, percent: float, rng: Generator) -> Floats:
    return points[rng.random(len(points)) >= percent / 100]


def jitter(points: Floats, spread_cm: float, rng: Generator) -> Floats:
    """On each axis."""
    new = points.copy()
    new[:, :3] += rng.standard_normal((len(points), 3), np.float32) * (spread_cm / 100)
    return new
