"""The scan as the sensor sees it: the nearest and farthest return in each direction.

Directions use rational stand-ins for the arctangent, which runtimes compute slowly.
"""

import torch
from torch import Tensor

from steadysight.lidar.occupancy import Voxels
from steadysight.lidar.scan import Scan

COLUMN_DEG = 0.4
ROWS, LOWEST_SLOPE, ROW_SLOPE = 64, -0.48, 0.009  # from 26 degrees down to 5 up
BINS = 64
_ROOT_M_PER_BIN = 0.15  # bins are even in the root of range: 0.7 m deep at 5 m, 2 m at 45 m


def bin_start_m(bins: Tensor) -> Tensor:
    return (bins * _ROOT_M_PER_BIN) ** 2


def coordinates(sensor_xyz: Tensor, range_m: Tensor) -> Tensor:
    """(3, N) points to bearing in degrees, slope, and the root of range."""
    x, y, z = sensor_xyz.unbind(0)
    tangent = y / (range_m + x.abs())  # of half the bearing from the x axis
    ahead_deg = tangent * (114.6 - 24.6 * tangent * tangent * (1.44 - 0.44 * tangent * tangent))
    behind_deg = ((y >= 0).float() * 360 - 180) - ahead_deg
    bearing_deg = ahead_deg + (behind_deg - ahead_deg) * (x < 0).float()
    # A return past the last bin still shows a free ray; padding, further yet, does not.
    last = (BINS - 0.5) * _ROOT_M_PER_BIN
    depth = range_m.sqrt().clamp(max=last) + (range_m - 500).relu()
    return torch.stack([bearing_deg, z / range_m, depth])


class RangeImage:
    """Maps are (columns, rows); bearing grows with the column and elevation with the row."""

    def __init__(self, scan: Scan, bearings_deg: tuple[float, float]) -> None:
        first_deg, last_deg = bearings_deg
        self.voxels = Voxels(
            (first_deg, LOWEST_SLOPE, 0),
            (COLUMN_DEG, ROW_SLOPE, _ROOT_M_PER_BIN),
            (round((last_deg - first_deg) / COLUMN_DEG), ROWS, BINS),
        )
        self.position = self.locate(scan.sensor_xyz.detach(), scan.range_m)
        self.nearest, self.farthest, self.in_view = self.voxels.extremes(self.position)
        self.filled = (self.farthest + 1).clamp(max=1)

    def locate(self, sensor_xyz: Tensor, range_m: Tensor) -> Tensor:
        """(3, N) points to column, row and bin."""
        return self.voxels.position(coordinates(sensor_xyz, range_m))

    def swept(self) -> Tensor:
        """1 between each column's lowest and highest return: there, the sensor does look."""
        rows = torch.arange(ROWS, dtype=torch.float32, device=self.filled.device)
        top = (self.filled * (rows + 1)).amax(1, keepdim=True)
        bottom = ROWS - (self.filled * (ROWS - rows)).amax(1, keepdim=True)
        return ((rows >= bottom) & (rows < top)).float()
