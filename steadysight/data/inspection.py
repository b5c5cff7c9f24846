"""What a scan is like, and where its points fall in an image."""

import numpy as np
from PIL import Image

from steadysight.data.cloud import Cloud
from steadysight.data.drawing import dot
from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.calibration import Calibration
from steadysight.scene.projection import NEAR_M, project_points

_BANDS_M = {
    7: "#ff3b30",
    11: "#ff9500",
    16: "#ffe600",
    24: "#34c759",
    40: "#00c7ff",
    1e4: "#af52de",
}
_BIN_DEG, _MIN_TURN_POINTS = 0.05, 50


def angles_deg(sensor_xyz: Floats) -> tuple[Floats, Floats]:
    """Bearing and elevation."""
    x, y, z = sensor_xyz.T
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def count_beams(cloud: Cloud, sensor_xyz: Floats) -> tuple[int | None, str]:
    """How many lasers there are, and how that is known. `sensor_xyz` are the finite points."""
    if cloud.beams is not None:
        return len(np.unique(cloud.beams)), "by the file's own field"
    bearing, elevation = angles_deg(sensor_xyz)
    ends = np.flatnonzero(np.diff(bearing % 360) < -180)
    turns = int((np.diff(ends, prepend=0, append=len(bearing)) >= _MIN_TURN_POINTS).sum())
    if 8 <= turns <= 256:
        return turns, "by the order of the points"
    counts = np.histogram(elevation, np.arange(-90, 90, _BIN_DEG))[0]
    dense = counts > max(0.05 * counts.max(), 5)
    bands = int((np.diff(dense.astype(int), prepend=0) > 0).sum())
    if bands >= 4 and dense.sum() <= 5 * bands:
        return bands, "by bands of elevation"
    return None, "the file does not say, and its points show no clear bands"


def covered_bearings_deg(sensor_xyz: Floats) -> tuple[int, int]:
    """All but the widest gap."""
    degrees = np.unique(np.floor(angles_deg(sensor_xyz)[0]).astype(int))
    gaps = np.diff(degrees, append=degrees[0] + 360)
    if gaps.max() <= 2:
        return -180, 180
    first = int(degrees[(gaps.argmax() + 1) % len(degrees)])
    return first, first + 361 - int(gaps.max())


def points_on_image(
    xyz: Floats, image: Pixels, calibration: Calibration
) -> tuple[Image.Image, int]:
    """Coloured by depth, from red to violet; and how many fell on it."""
    picture = Image.fromarray(image)
    pixels, depth_m = project_points(xyz, calibration.lidar_to_image)
    shown = (depth_m > NEAR_M) & ((pixels >= 0) & (pixels < picture.size)).all(1)
    band = np.searchsorted(list(_BANDS_M), depth_m)
    for index, colour in reversed(list(enumerate(_BANDS_M.values()))):
        dot(picture, pixels[shown & (band == index)], colour, 1 + picture.height // 400)
    return picture, int(shown.sum())
