"""How far away each part of a recorded image is, from the scan that goes with it."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from steadysight.scene.arrays import Floats, Ints
from steadysight.scene.frame import Frame
from steadysight.scene.projection import project_points
from steadysight.simulation.rays import ranges_m

DEPTH_CELL = 8  # pixels
_SKY_M = 300.0


def point_cells(frame: Frame) -> tuple[Ints, Ints, Ints]:
    """The points that the camera sees, and the row and column of each in a map of depth cells."""
    assert frame.image is not None and frame.calibration is not None
    ahead = frame.calibration.lidar_to_image.astype(np.float32)
    rows = np.flatnonzero(frame.points[:, :3] @ ahead[2, :3] + ahead[2, 3] > 0.5)
    x, y = project_points(frame.points[rows, :3], ahead)[0].T
    seen = (x >= 0) & (y >= 0) & (x < frame.image.shape[1]) & (y < frame.image.shape[0])
    return rows[seen], (y[seen] / DEPTH_CELL).astype(int), (x[seen] / DEPTH_CELL).astype(int)


def empty_cells(frame: Frame, value: float) -> Floats:
    assert frame.image is not None
    return np.full([-(-side // DEPTH_CELL) for side in frame.image.shape[:2]], value, np.float32)


def depth_cells_m(frame: Frame) -> Floats:
    """A cell takes the range of the nearest return. Well above every return, it is sky."""
    index, rows, columns = point_cells(frame)
    depth_m = empty_cells(frame, np.inf)
    if not len(index):
        return empty_cells(frame, _SKY_M)
    np.minimum.at(depth_m, (rows, columns), ranges_m(frame.points[index]))
    _, (from_rows, from_columns) = distance_transform_edt(np.isinf(depth_m), return_indices=True)
    above = (from_rows - np.arange(len(depth_m))[:, None] - 1).clip(0)
    filled: Floats = (depth_m[from_rows, from_columns] * 1.25**above).clip(max=_SKY_M)
    return filled
