"""What corruptions must know of a recorded scan: reflectance, beams and the ground."""

import numpy as np
import torch

from steadysight.lidar.scan import Scan
from steadysight.scene.arrays import Bools, Floats, Ints
from steadysight.simulation.rays import ranges_m

BEAMS = 64


def with_reflectance(rows: Floats) -> tuple[Floats, float]:
    """The finite points as (N, 4), with intensity from 0 to 1, and what that was divided by.

    A scan with no intensity is taken to be mid-grey.
    """
    points = np.full((len(rows), 4), 0.3, np.float32)
    points[:, : rows.shape[1]] = rows[:, :4]
    if not np.isfinite(points).all():
        points = np.nan_to_num(points[np.isfinite(points[:, :3]).all(1)], posinf=0, neginf=0)
    if not points[:, 3].any():
        points[:, 3] = 0.3
    scale = max(float(points[:, 3].max(initial=1)), 1)
    points[:, 3] /= scale
    return points, scale


def at_ranges(points: Floats, range_m: Floats) -> Floats:
    """A copy, with each point moved along its ray."""
    new = points.copy()
    new[:, :3] *= (range_m / ranges_m(points))[:, None]
    return new


def on_ground(points: Floats) -> Bools:
    if not len(points):
        return np.zeros(0, bool)
    flags: Bools = np.abs(Scan.levelled(torch.tensor(points[:, :3].T)).xyz[2].numpy()) < 0.2
    return flags


def beams_of(points: Floats) -> Ints:
    """Each point's laser, counted from the top.

    KITTI stores one turn of each laser after another, starting from straight ahead. For points in
    another order, 64 even bands of elevation stand in.
    """
    x, y, z = points[:, :3].T
    bearing = np.arctan2(y, x) % (2 * np.pi)
    steps = np.diff(bearing, prepend=bearing[:1])
    turns: Ints = np.cumsum(steps < -np.pi)
    if len(points) and turns[-1] < 256 and np.bincount(turns).max() < len(points) / 8:
        return turns
    elevation_deg = np.degrees(np.arctan2(z, np.hypot(x, y)))
    bands: Ints = ((elevation_deg.max(initial=-90) - elevation_deg) / (26.8 / BEAMS)).astype(int)
    return bands
