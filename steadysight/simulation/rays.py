"""The rays that a recorded scan or image was made along. The LiDAR is at the origin."""

import numpy as np
from scipy.spatial import KDTree

from steadysight.scene.arrays import Floats, Ints
from steadysight.scene.calibration import Calibration
from steadysight.scene.errors import InputError

_NEIGHBOURS = 48  # enough to reach the next beam of a 16-beam sensor
_PROBES = 300
_MAX_LATTICE = 2_000_000


def ranges_m(points: Floats) -> Floats:
    x, y, z = points[:, :3].T
    range_m: Floats = np.sqrt(x * x + y * y + z * z).clip(1e-3)
    return range_m


def angles_of(xyz: Floats) -> Floats:
    """(N, 2) bearing and elevation, in radians."""
    x, y, z = xyz[:, :3].astype(np.float64).T
    return np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))], 1)


def directions_of(angles: Floats) -> Floats:
    bearing, elevation = angles.T
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(bearing), flat * np.sin(bearing), np.sin(elevation)], 1)


def pixel_rays(calibration: Calibration, rows: Ints, columns: Ints) -> tuple[Floats, Floats]:
    """The camera's place, and (N, 3) unit directions through the middles of pixels."""
    pixel_to_ray = np.linalg.inv(calibration.lidar_to_image[:, :3])
    directions = np.stack([columns + 0.5, rows + 0.5, np.ones(len(rows))], 1) @ pixel_to_ray.T
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return -pixel_to_ray @ calibration.lidar_to_image[:, 3], directions


class Rays:
    """First one for each return, in the scan's order; then those that brought nothing back.

    A file lacks the second kind, such as rays into the sky, yet an object put in their way would
    echo them. They are restored at the scan's own spacing, within its own field of view.
    """

    def __init__(self, xyz: Floats) -> None:
        if len(xyz) < 2 * _NEIGHBOURS:
            raise InputError(f"a scan of {len(xyz)} points is too sparse to follow its rays")
        real = angles_of(xyz)
        gaps = _gaps_rad(real)
        low, high = np.quantile(real, [0.0005, 0.9995], axis=0)
        gaps *= max(np.prod((high - low) / gaps) / _MAX_LATTICE, 1) ** 0.5
        lattice = np.stack(np.meshgrid(*map(np.arange, low, high, gaps)), -1).reshape(-1, 2)
        tree = KDTree(real / gaps, balanced_tree=False)
        away, _ = tree.query(lattice / gaps, p=np.inf, distance_upper_bound=0.85)
        silent = lattice[np.isinf(away)]
        self.returns = len(real)
        self.angles = np.vstack([real, silent])
        self.directions = directions_of(self.angles).astype(np.float32)
        self.range_m = np.append(ranges_m(xyz), np.full(len(silent), np.inf))
        self.tree = KDTree(self.angles, balanced_tree=False)

    def towards(self, centre: Floats, radius_m: float) -> Ints:
        """Those that pass through a ball."""
        distance_m = max(float(np.linalg.norm(centre)), radius_m + 1e-3)
        return np.flatnonzero(self.directions @ centre > np.sqrt(distance_m**2 - radius_m**2))


def _gaps_rad(angles: Floats) -> Floats:
    """The usual gap between pulses, and between beams."""
    probes = angles[:: max(len(angles) // _PROBES, 1)]
    _, rows = KDTree(angles, balanced_tree=False).query(probes, _NEIGHBOURS)
    across, up = np.abs(angles[rows] - probes[:, None]).transpose(2, 0, 1)
    pulse = np.median(np.where(across > 2 * up + 1e-5, across, np.inf).min(1))
    beam = np.median(np.where((up > across) & (up > pulse / 2), up, np.inf).min(1))
    gaps: Floats = np.clip([pulse, beam], 5e-4, 0.05)
    return gaps
