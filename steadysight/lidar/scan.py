"""From the graph's `points` input to a scan in the sensor's own frame."""

from typing import NamedTuple

import torch
from torch import Tensor

from steadysight.lidar.levelling import fit_ground, level_points

FAR_M = 1e4  # padding and removed points are sent this far, off every grid, so shapes never change


class Scan(NamedTuple):
    sensor_xyz: Tensor  # (3, N)
    plane: Tensor  # (3,) see `fit_ground`
    xyz: Tensor  # (3, N) levelled
    range_m: Tensor  # (N,) horizontal

    @classmethod
    def levelled(cls, sensor_xyz: Tensor, all_round: bool = False) -> "Scan":
        plane = fit_ground(sensor_xyz, all_round)
        x, y, _ = sensor_xyz.detach().unbind(0)
        range_m = (x * x + y * y).sqrt().clamp(min=1e-3)
        return cls(sensor_xyz, plane, level_points(sensor_xyz, plane), range_m)

    def without(self, removed: Tensor) -> "Scan":
        """`removed` is (N,), 1 or 0. Only the levelled points, which the networks read, change."""
        return self._replace(xyz=self.xyz + removed * FAR_M)

    def within(self, limits_m: tuple[float, float, float, float]) -> Tensor:
        """(N,) 1 between x_min and x_max, and y_min and y_max."""
        x, y, _ = self.sensor_xyz.detach().unbind(0)
        return (
            (x > limits_m[0]) & (x < limits_m[1]) & (y > limits_m[2]) & (y < limits_m[3])
        ).float()


def read_points(points: Tensor, points_from_sensor: Tensor) -> tuple[Tensor, Tensor]:
    """(N, 4) rows to (3, N) in the sensor's frame, and how many of them are real.

    Intensity is left unread, because no two makers scale it alike.
    """
    offset = points.T - points_from_sensor[:, 3:]
    usable = offset.abs() < FAR_M  # false for NaN
    x, y, z, _ = torch.where(usable, offset, FAR_M).unbind(0)
    count = (torch.maximum(torch.maximum(x, y), z) < FAR_M).float().sum()
    rotation = points_from_sensor[:3, :3, None]
    return rotation[0] * x + rotation[1] * y + rotation[2] * z, count
