"""Finding the ground plane, so that mounting height and tilt do not reach the networks."""

import torch
from torch import Tensor

from steadysight.lidar.occupancy import Voxels

# Only the road straight ahead is used: a scan cropped to a forward camera's view then gives
# exactly the plane that the full scan gives.
_AHEAD = Voxels(corner_m=(8.0, -12.0, -8.0), cell_m=(2.0, 1.5, 0.05), counts=(16, 16, 240))
_AROUND = Voxels(corner_m=(-30.0, -18.0, -8.0), cell_m=(2.0, 1.5, 0.05), counts=(30, 24, 240))
_NEAREST_M = 4.0  # nearer than this, the lowest return may be the vehicle itself
_MAX_TAN_BEARING = 0.6
_USUAL_HEIGHT_M = 1.73
_TOLERANCES_M = (2.0, 0.8, 0.4, 0.2, 0.1, 0.1)


def fit_ground(xyz: Tensor, all_round: bool = False) -> Tensor:
    """(3, N) points in the sensor's frame to (a, b, c), where the ground is z = ax + by + c."""
    road = _AROUND if all_round else _AHEAD
    filled = road.occupancy(xyz.detach())
    heights_m = road.centres_m(2, xyz)
    top_m = heights_m[-1] + 1
    depth_m = (filled.flatten(1) * (top_m - heights_m)[:, None]).amax(0)
    lowest_m = top_m - depth_m

    x, y = torch.meshgrid(road.centres_m(0, xyz), road.centres_m(1, xyz), indexing="ij")
    x, y = x.flatten(), y.flatten()
    in_view = y.abs() + road.cell_m[1] / 2 < _MAX_TAN_BEARING * (x - road.cell_m[0] / 2)
    in_view = x * x + y * y > _NEAREST_M**2 if all_round else in_view
    trust = ((depth_m > 0) & in_view).float() / (1 + (y / 6) ** 2)

    plane = _weighted_plane(x, y, lowest_m, trust)
    for tolerance_m in _TOLERANCES_M:
        above = (lowest_m - (plane[0] * x + plane[1] * y + plane[2])) / tolerance_m
        # A cell's lowest return is more often on something above the road than below it.
        misfit = torch.maximum(2 * above, -above)
        plane = _weighted_plane(x, y, lowest_m, trust / (1 + misfit * misfit) ** 2)
    return plane


def _weighted_plane(x: Tensor, y: Tensor, z: Tensor, weight: Tensor) -> Tensor:
    """Least squares, drawn to a level road at the usual height where there is no evidence."""
    values = torch.stack([x, y, z + _USUAL_HEIGHT_M])
    mean = (values * weight).sum(1) / (weight.sum() + 1e-6)
    centred = values - mean[:, None]
    moments = (centred[:2, None] * centred[None] * weight).sum(2).flatten()
    xx, xy, xz, _, yy, yz = moments.unbind()
    xx, yy = xx + 20.0, yy + 20.0
    determinant = xx * yy - xy * xy
    a, b = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
    return torch.stack([a, b, mean[2] - a * mean[0] - b * mean[1] - _USUAL_HEIGHT_M])


def level_points(xyz: Tensor, plane: Tensor) -> Tensor:
    """(3, N), with z measured from the ground. A shear, so x and y stay the sensor's."""
    x, y, z = xyz.unbind(0)
    return torch.stack([x, y, z - (plane[0] * x + plane[1] * y + plane[2])])


def level_boxes(boxes: Tensor, plane: Tensor) -> Tensor:
    """The same for (..., 7) boxes; `-plane` undoes it."""
    ground_m = plane[0] * boxes[..., 0:1] + plane[1] * boxes[..., 1:2] + plane[2]
    return torch.cat([boxes[..., :2], boxes[..., 2:3] - ground_m, boxes[..., 3:]], -1)
