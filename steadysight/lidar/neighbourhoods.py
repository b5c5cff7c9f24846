"""Choosing the raw points round each proposal, whatever their order in the scan.

Every point gets a pseudo-random rank from its own coordinates, and a proposal takes the best
ranks in its surroundings.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from steadysight.lidar.grid import CELL_M, FLOOR_M, SLICE_M, SLICES, Grid
from steadysight.lidar.occupancy import Voxels

MARGIN_M = (0.8, 0.6)  # along a box and across it
UNUSED = 1e6  # the rank of a point that must not be taken
TOP_K_LIMIT = 3839  # TensorRT's
_BOXES_PER_PART = 24  # of the pool


class Neighbourhoods(NamedTuple):
    xyz: Tensor  # (K, P, 3), best rank first; spare rows repeat the first
    counts: Tensor  # (K,) how many rows are not spare


def _fraction(value: Tensor) -> Tensor:
    return value - value.floor()


def rank_points(
    sensor_xyz: Tensor, height_m: Tensor, key: Tensor, all_round: bool = False
) -> Tensor:
    """(N,) ranks of (3, N) points, lower first. Far points, being scarce, come before near ones.

    `key` is (3,) from 0 to 1. Who knows it can nudge points into a box's sample, or out of it.
    """
    x, y, z = sensor_xyz.detach().unbind(0)
    per_m = (key * 4 + key.new_tensor([5.31, 9.17, 11.73])).unbind()
    noise = _fraction(
        _fraction(x * per_m[0]) * 3.137 + _fraction(y * per_m[1]) * 2.718 + z * per_m[2]
    )
    ground_penalty = 1 + ((0.2 - height_m.detach()) * 30).clamp(0, 3)
    penalty = (
        ground_penalty if all_round else ground_penalty * (1 + ((y.abs() - x) * 2).clamp(0, 7))
    )
    return (noise + 1e-3) * penalty * 1000 / (x * x + y * y + 1)


def pool_points(xyz: Tensor, ranks: Tensor, boxes: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    """A fixed number of the points near any box, so that later work does not grow with N.

    When more are near, the worst ranks go: those are close to the sensor, where points abound,
    and beside it before in front of it.
    """
    columns = Voxels(
        (grid.x_min_m, grid.y_min_m, FLOOR_M), (CELL_M, CELL_M, SLICES * SLICE_M), (*grid.shape, 1)
    )
    half_l, half_w = _half_extents_m(boxes).unbind(1)
    cos, sin = boxes[:, 6].cos().abs(), boxes[:, 6].sin().abs()
    spans = [
        (
            (columns.centres_m(axis, xyz) - boxes[:, axis, None]).abs() < reach[:, None] + CELL_M
        ).float()
        for axis, reach in enumerate([cos * half_l + sin * half_w, sin * half_l + cos * half_w])
    ]
    covered = (spans[0].T @ spans[1]).flatten().clamp(max=1)
    covered = torch.cat([covered[:1] * 0, covered[1:]])  # cell 0 stands for "outside"
    near = covered.gather(0, columns.index(columns.position(xyz.detach())))
    ranks = torch.nn.functional.pad(ranks + (1 - near) * UNUSED, (0, TOP_K_LIMIT), value=UNUSED)
    xyz = torch.nn.functional.pad(xyz, (0, TOP_K_LIMIT))

    count = max(int(boxes.shape[0]) // _BOXES_PER_PART, 2)
    part = (_fraction(ranks * 997) * count).floor()
    parts = torch.arange(count, dtype=xyz.dtype, device=xyz.device)[:, None]
    best, index = (ranks + (part - parts).abs() * UNUSED).topk(TOP_K_LIMIT, largest=False)
    pooled = xyz.index_select(1, index.flatten())
    # Copies of a point have one rank, so they lie side by side. All but the first are struck out.
    x, y, z = (pooled[:, 1:] - pooled[:, :-1]).abs().unbind(0)
    repeats = torch.nn.functional.pad(1 - (x + y + z).sign(), (1, 0))
    return pooled, best.flatten() + repeats.detach() * UNUSED


def footprint_distance(xyz: Tensor, boxes: Tensor, half_extents_m: Tensor) -> Tensor:
    """(K, N): under 1 where one of (3, N) points is within (K, 2) half extents of a box's centre.

    A matrix product, for speed. At a GPU's 10 bits it blurs the outline by a few centimetres.
    """
    cos, sin = boxes[:, 6].cos(), boxes[:, 6].sin()
    axes = torch.stack([torch.stack([cos, sin], 1), torch.stack([-sin, cos], 1)])
    axes = axes / half_extents_m.T[..., None]
    rows = torch.cat([axes, -(axes * boxes[:, :2]).sum(2, keepdim=True)], 2)
    flat = torch.cat([xyz[:2], torch.ones_like(xyz[:1])])
    return torch.maximum((rows[0] @ flat).abs(), (rows[1] @ flat).abs())


def gather_points(xyz: Tensor, ranks: Tensor, boxes: Tensor, count: int) -> Neighbourhoods:
    """The best `count` of (3, N >= count) points within a margin of each of (K, 7) boxes."""
    boxes = boxes.detach()
    outside = footprint_distance(xyz.detach(), boxes, _half_extents_m(boxes)).floor()
    best, index = (outside * UNUSED + ranks).topk(count, largest=False)
    used = best < UNUSED
    index = torch.where(used, index, index[:, :1])
    counts = used.float().sum(1)
    chosen = xyz.index_select(1, index.flatten()).T.reshape(-1, count, 3)
    # With no point of its own, a box would get an arbitrary one.
    return Neighbourhoods(torch.where(used[:, :1, None], chosen, boxes[:, None, :3]), counts)


def _half_extents_m(boxes: Tensor) -> Tensor:
    return boxes[:, 3:5] / 2 + boxes.new_tensor(MARGIN_M)
