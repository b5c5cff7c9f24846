"""Removing returns that belong to no surface: snow, spray, crosstalk and impossible points."""

import torch
from torch import Tensor
from torch.nn import functional

from steadysight.defences.range_image import RangeImage, bin_start_m
from steadysight.lidar.scan import Scan

_ROWS_AWAY, _COLUMNS_AWAY = 3, 1  # reaches the next beam of a 32-beam sensor
_ONE_NEIGHBOUR_IS_LONELY_M = 12.0
_MAX_RANGE_M = 30.0  # beyond this a real object may be one point; weather seldom echoes from there
_MIN_HEIGHT_M = 0.3  # debris on the road stays
_MIN_RANGE_M = 0.5


def airborne_bins(rays: RangeImage) -> Tensor:
    """For each direction, the range bin of a nearest return that has no neighbours; else -1."""
    shape = (2 * _COLUMNS_AWAY + 1, 2 * _ROWS_AWAY + 1)
    shifts = torch.eye(shape[0] * shape[1], device=rays.nearest.device).reshape(-1, 1, *shape)
    around = functional.conv2d(
        rays.nearest[None, None], shifts, padding=(_COLUMNS_AWAY, _ROWS_AWAY)
    )
    neighbours = (2 - (around[0] - rays.nearest).abs()).clamp(0, 1).sum(0) - 1
    range_m = bin_start_m(rays.nearest)
    lonely = (neighbours <= (range_m < _ONE_NEIGHBOUR_IS_LONELY_M).float()) & (
        range_m < _MAX_RANGE_M
    )
    return torch.where(lonely, rays.nearest, -1.0)


def false_returns(scan: Scan, rays: RangeImage) -> tuple[Tensor, Tensor]:
    """(N,) 1 for each point to remove, and the share of the returns in view that were airborne."""
    height_m = scan.xyz[2].detach()
    lonely = rays.voxels.read(airborne_bins(rays), rays.position) == rays.position[2].floor()
    airborne = (lonely & (height_m > _MIN_HEIGHT_M)).float() * rays.in_view
    # Inside the sensor's own housing, or deeper than any road falls away.
    impossible = (scan.range_m < _MIN_RANGE_M) | (height_m < -1.0 - 0.15 * scan.range_m)
    return torch.maximum(airborne, impossible.float()), airborne.sum() / (rays.in_view.sum() + 1)
