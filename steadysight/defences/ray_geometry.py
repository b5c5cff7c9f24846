"""Physics that a spoofed object breaks: real things stop laser rays."""

import math
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from steadysight.defences.range_image import COLUMN_DEG, ROW_SLOPE, RangeImage, bin_start_m
from steadysight.scene.boxes import is_vehicle, turn

# So fine that 200 spoofed points cannot answer just the rays that are read.
_ACROSS, _UP = 24, 12
_BODY, _SILL, _BELT = 0.9, 0.18, 0.7  # shares of the box's length and width; of its height
# A near car is seen from above, and rays skim its bonnet and boot, so less of it counts as body.
_NEAR_BELT, _NEAR_M, _FAR_M = 0.5, 3.0, 6.0
_MIN_CHORD_M = 0.3
_CELL_RAD2 = math.radians(COLUMN_DEG) * ROW_SLOPE
_MIN_CELLS, _MIN_PASSING_CELLS = 24, 18
_MAX_PASSING = 0.3
_MAX_LIT = 0.8
_MIN_RETURNING = 0.1
_MIN_ORIGIN_HEIGHT_M, _MAX_ORIGIN_HEIGHT_M = 1.2, 2.5


class RayShares(NamedTuple):
    """(K,) each."""

    passing: Tensor  # of the rays at a vehicle's lower body, those that go on through it
    lit: Tensor  # of the rays at any box's middle that would meet the ground, those that do
    returning: Tensor  # of the rays that reach it, those that come back, against the scan's rate


class Probes(NamedTuple):
    """Where the checks look. Ranges are horizontal."""

    directions: Tensor  # (3, K, P) of horizontal length 1
    entry_m: Tensor  # (K, P) into the body
    exit_m: Tensor  # (K, P)
    ground_m: Tensor  # (K, P) where the ray would meet the ground
    inside: Tensor  # (K, P) 1 for the rays that do cross the body
    middle: Tensor  # (P,) 1 away from the sides, where a person is as solid as a car
    cells: Tensor  # (K,) of the range image, that each ray stands for


def origin_is_known(plane: Tensor, points_from_sensor: Tensor) -> Tensor:
    """A pose was declared, or the ground is where a roof-mounted sensor would find it."""
    declared = (points_from_sensor - torch.eye(4, device=plane.device)).abs().sum() > 0
    return declared | ((-plane[2] >= _MIN_ORIGIN_HEIGHT_M) & (-plane[2] <= _MAX_ORIGIN_HEIGHT_M))


def probes_of(boxes: Tensor) -> Probes:
    """A lattice of rays over the lower body of each of (K, 7) boxes in the sensor's frame."""
    centre_m = (boxes[:, :2] ** 2).sum(1, keepdim=True).sqrt().clamp(min=0.1)
    x, y = (turn(boxes[:, :3], -boxes[:, 6], torch)[:, axis, None] for axis in (0, 1))
    half_l, half_w = boxes[:, 3:4] * _BODY / 2, boxes[:, 4:5] * _BODY / 2
    half_deep_m = (half_l * x.abs() + half_w * y.abs()) / centre_m
    near_m, far_m = (centre_m - half_deep_m).clamp(min=1.0), centre_m + half_deep_m + 1.0
    half_tan = (half_l * y.abs() + half_w * x.abs()) / centre_m / near_m
    floor_m = boxes[:, 2:3] - boxes[:, 5:6] / 2
    belt = _NEAR_BELT + (_BELT - _NEAR_BELT) * ((near_m - _NEAR_M) / (_FAR_M - _NEAR_M)).clamp(0, 1)
    low_m, high_m = floor_m + boxes[:, 5:6] * _SILL, floor_m + boxes[:, 5:6] * belt
    least = torch.minimum(low_m / near_m, low_m / far_m)
    most = torch.maximum(high_m / near_m, high_m / far_m)

    steps = torch.arange(_ACROSS * _UP, dtype=boxes.dtype, device=boxes.device)
    across, up = (steps % _ACROSS + 0.5) / _ACROSS * 2 - 1, ((steps / _ACROSS).floor() + 0.5) / _UP
    tangent, slope = half_tan * across, least + (most - least) * up
    unit = (1 + tangent * tangent).rsqrt() / centre_m

    def slab(direction: Tensor, middle: Tensor, half: Tensor) -> tuple[Tensor, Tensor]:
        per = 1 / torch.where(direction.abs() < 1e-6, 1e-6, direction)
        return middle * per - half * per.abs(), middle * per + half * per.abs()

    entries, exits = zip(
        slab((x - tangent * y) * unit, x, half_l),
        slab((y + tangent * x) * unit, y, half_w),
        slab(slope, (low_m + high_m) / 2, (high_m - low_m) / 2),
        strict=True,
    )
    entry_m, exit_m = reduce(torch.maximum, entries), reduce(torch.minimum, exits)
    ahead, left = boxes[:, :1], boxes[:, 1:2]
    return Probes(
        torch.stack([(ahead - tangent * left) * unit, (left + tangent * ahead) * unit, slope]),
        entry_m,
        exit_m,
        floor_m / slope.clamp(max=-1e-3),
        ((exit_m - entry_m > _MIN_CHORD_M) & (entry_m > 0)).float(),
        (across.abs() < 0.65).float(),
        2 * half_tan[:, 0] * (most - least)[:, 0] / (_CELL_RAD2 * _ACROSS * _UP),
    )


def ray_shares(boxes: Tensor, rays: RangeImage) -> RayShares:
    probes = probes_of(boxes)
    position = rays.locate(probes.directions.flatten(1), torch.ones_like(probes.inside).flatten())
    swept = rays.swept()
    # One gather serves all: -1 with no echo, -2 above or below the scan, and -3 beside it.
    marked = rays.farthest + swept + swept.amax(1, keepdim=True) - 2
    farthest = rays.voxels.read(marked, position).reshape(probes.inside.shape)
    on_map = (rays.voxels.index(position) > 0).reshape(farthest.shape)
    in_view = ((farthest > -2) & on_map).float() * probes.inside
    echoed = (farthest >= 0).float() * in_view
    start_m, end_m = bin_start_m(farthest), bin_start_m(farthest + 1)
    blocked = (end_m < probes.entry_m - 1.0).float() * echoed
    passed = ((start_m + end_m > 2 * probes.exit_m) & (start_m > probes.entry_m + 0.5)).float()
    lit = passed * (end_m > 0.8 * probes.ground_m).float()

    # Of a car that a cropped scan cuts off, only a corner shows, and a box fits corners worst.
    cut_off = ((farthest < -2).float() * probes.inside).sum(1)

    def share(part: Tensor, whole: Tensor, least_cells: Tensor | float) -> Tensor:
        """Missing evidence counts for the box, so that a distant or half-hidden one is safe."""
        cells = ((whole.sum(1) + cut_off) * probes.cells).maximum(torch.as_tensor(least_cells))
        return (part * whole).sum(1) * probes.cells / cells

    vehicle, reached = is_vehicle(boxes).float()[:, None], echoed - blocked
    usual_rate = (rays.filled.sum() + 1) / (swept.sum() + 1)
    silent = share(
        1 - echoed, (in_view - blocked) * vehicle * probes.middle, _MIN_CELLS / usual_rate
    )
    return RayShares(
        share(passed, reached * vehicle, _MIN_PASSING_CELLS / _MAX_PASSING),
        share(lit, reached * probes.middle * (probes.ground_m < 60).float(), _MIN_CELLS),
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
