"""Physics that a spoofed object breaks: real things stop laser rays."""

from typing import NamedTuple

import torch
from torch import Tensor

from steadysight.defences.range_image import COLUMN_DEG, RangeImage, bin_start_m
from steadysight.scene.boxes import is_vehicle, turn

_ACROSS, _UP = 12, 8
_MIN_RAYS = 24  # directions of evidence that a rejection needs
_MAX_PASSING = 0.55
_MAX_LIT = 0.8
_MIN_RETURNING = 0.1
_MIN_ORIGIN_HEIGHT_M, _MAX_ORIGIN_HEIGHT_M = 1.2, 2.5


class RayShares(NamedTuple):
    """(K,) each; a share is 0, or for `returning` 1, where too few rays speak."""

    passing: Tensor  # of the rays at a vehicle's lower body, those that go on through it
    lit: Tensor  # of the rays at the whole outline that would meet the ground, those that do
    returning: Tensor  # of the rays that reach it, those that come back, against the scan's rate


class Probes(NamedTuple):
    """Where the checks look. Ranges are horizontal."""

    xyz: Tensor  # (3, K, P)
    range_m: Tensor  # (K, P)
    front_m: Tensor  # (K, P) where the box may begin
    ground_m: Tensor  # (K, P) where the ray would meet the ground
    below_windows: Tensor  # (P,) 1 or 0
    independent: Tensor  # (K,) the share of them that are different rays


def origin_is_known(plane: Tensor, points_from_sensor: Tensor) -> Tensor:
    """A pose was declared, or the ground is where a roof-mounted sensor would find it."""
    declared = (points_from_sensor - torch.eye(4, device=plane.device)).abs().sum() > 0
    return declared | ((-plane[2] >= _MIN_ORIGIN_HEIGHT_M) & (-plane[2] <= _MAX_ORIGIN_HEIGHT_M))


def probes_of(boxes: Tensor) -> Probes:
    """A lattice across the line of sight through each of (K, 7) boxes in the sensor's frame."""
    centre_m = (boxes[:, :2] ** 2).sum(1).sqrt().clamp(min=0.1)
    cos, sin = (turn(boxes[:, :3], -boxes[:, 6], torch)[:, :2].abs() / centre_m[:, None]).unbind(1)
    length, width, height = boxes[:, 3:6].unbind(1)
    half_across_m, half_deep_m = (length * sin + width * cos) / 2, (length * cos + width * sin) / 2
    sideways = torch.stack([-boxes[:, 1], boxes[:, 0]]) / centre_m

    steps = torch.arange(_ACROSS * _UP, dtype=boxes.dtype, device=boxes.device)
    across = (steps % _ACROSS / (_ACROSS - 1) - 0.5) * 1.2
    up = 0.25 + (steps / _ACROSS).floor() / (_UP - 1) * 0.55  # as shares of the box's height
    aim_xy = boxes[:, :2].T[..., None] + (sideways * half_across_m)[..., None] * across
    floor_m = (boxes[:, 2] - height / 2)[:, None]
    aim = torch.cat([aim_xy, (floor_m + height[:, None] * up)[None]])
    aim_m = (aim_xy * aim_xy).sum(0).sqrt().clamp(min=0.1)
    # On a distant box the lattice is finer than the beams, and asks each of them many times.
    cells = half_across_m * 1.2 * height * 0.55 / (centre_m * COLUMN_DEG * torch.pi / 180) ** 2
    return Probes(
        aim,
        aim_m,
        aim_m - half_deep_m[:, None],
        aim_m * floor_m / aim[2].clamp(max=-1e-3),
        (up < 0.6).float(),
        (cells / (_ACROSS * _UP)).clamp(max=1),
    )


def ray_shares(boxes: Tensor, rays: RangeImage) -> RayShares:
    aim, aim_m, front_m, ground_m, below_windows, independent = probes_of(boxes)
    position = rays.locate(aim.flatten(1), aim_m.flatten()).reshape(aim.shape)

    farthest = rays.voxels.read(rays.farthest, position)
    swept = rays.swept()
    in_view = rays.voxels.read(swept, position) * (
        rays.voxels.index(position.flatten(1)) > 0
    ).reshape(aim_m.shape)
    echoed = (farthest >= 0).float() * in_view
    blocked = (bin_start_m(farthest + 1) < front_m - 0.5).float() * echoed
    passed = (bin_start_m(farthest) > aim_m + 0.3).float() * echoed
    lit = passed * (bin_start_m(farthest + 1) > 0.8 * ground_m).float()

    def share(part: Tensor, whole: Tensor) -> Tensor:
        enough: Tensor = (whole.sum(1) * independent >= _MIN_RAYS).float()
        return enough * (part * whole).sum(1) / whole.sum(1).clamp(min=1)

    vehicle = is_vehicle(boxes).float()[:, None]
    usual_rate = (rays.filled.sum() + 1) / (swept.sum() + 1)
    silent = share(1 - echoed, (in_view - blocked) * vehicle)
    return RayShares(
        share(passed, (echoed - blocked) * below_windows * vehicle),
        share(lit, (echoed - blocked) * (ground_m < 60).float()),
        (1 - silent) / usual_rate,
    )


def leeway(shares: RayShares) -> list[Tensor]:
    """(K,) for each of `REJECTION_REASONS`: how far a box is from it; negative once past."""
    return [_MAX_PASSING - shares.passing, _MAX_LIT - shares.lit, shares.returning - _MIN_RETURNING]


def rejections(shares: RayShares) -> Tensor:
    """(K,) indices into `REJECTION_REASONS`, from 1; 0 accepts the box."""
    reason = torch.zeros_like(shares.passing)
    for number, room in reversed(list(enumerate(leeway(shares), 1))):
        reason = torch.where(room < 0, float(number), reason)
    return reason
