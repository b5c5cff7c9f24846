"""Solid things above the ground, by geometry alone, as columns on a grid."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from steadysight.lidar.grid import CELL_M, Grid
from steadysight.lidar.neighbourhoods import TOP_K_LIMIT, footprint_distance
from steadysight.lidar.occupancy import Voxels

_COLUMN_M = 2 * CELL_M
_GROUND_SLICES, _GROUND_SLICE_M = 96, 0.0625
_WINDOW = 9  # columns; wider than a car, and than the gap between beams on the road at 35 m
_MIN_HEIGHT_M = 0.22  # above a kerb, and below the top returns of a 30 cm thing
_LAYERS, _LAYER_M = 8, 0.25
_EXPLAINED_MARGIN_M = 0.5


class Obstacles(NamedTuple):
    boxes: Tensor  # (M, 7) levelled, nearest first; all zeros in unused rows
    overflow: Tensor  # () how many more there were, all further away


def _spread_max(values: Tensor, window: int = _WINDOW) -> Tensor:
    half = window // 2
    values = functional.max_pool2d(values[None, None], (window, 1), 1, (half, 0))
    return functional.max_pool2d(values, (1, window), 1, (0, half))[0, 0]


def find_obstacles(xyz: Tensor, grid: Grid) -> Obstacles:
    """xyz: (3, N) levelled."""
    corner, shape = (grid.x_min_m, grid.y_min_m), (grid.shape[0] // 2, grid.shape[1] // 2)
    floor_m = -_GROUND_SLICES * _GROUND_SLICE_M / 2
    terrain = Voxels(
        (*corner, floor_m), (_COLUMN_M, _COLUMN_M, _GROUND_SLICE_M), (*shape, _GROUND_SLICES)
    )
    position = terrain.position(xyz.detach())
    lowest, highest, _ = terrain.extremes(position)
    # A morphological opening takes off what is narrower than its window, and leaves slopes be.
    beside_returns = _spread_max(highest, _WINDOW // 2 + 1) >= 0
    eroded = torch.where(beside_returns, -_spread_max(-lowest), -1.0)
    ground = torch.where(highest >= 0, _spread_max(eroded), 1e4) + 0.5

    above_m = (position[2] - terrain.read(ground, position)) * _GROUND_SLICE_M
    layers = Voxels((*corner, _MIN_HEIGHT_M), (_COLUMN_M, _COLUMN_M, _LAYER_M), (*shape, _LAYERS))
    layer = (above_m - _MIN_HEIGHT_M) / _LAYER_M
    _, top, _ = layers.extremes(torch.cat([position[:2], layer[None]]))

    x, y = torch.meshgrid(layers.centres_m(0, xyz), layers.centres_m(1, xyz), indexing="ij")
    solid = (top >= 0).float()
    height_m = _MIN_HEIGHT_M + (top + 1) * _LAYER_M
    z = floor_m + ground * _GROUND_SLICE_M + height_m / 2
    side = torch.full_like(x, _COLUMN_M)
    boxes = (torch.stack([x, y, z, side, side, height_m, x * 0]) * solid).flatten(1)
    count = min(TOP_K_LIMIT, shape[0] * shape[1])
    _, nearest = (solid / (1 + x * x + y * y)).flatten().topk(count)
    return Obstacles(boxes.index_select(1, nearest).T, (solid.sum() - count).relu())


def explaining_scores(obstacles: Tensor, boxes: Tensor, scores: Tensor) -> Tensor:
    """(M,) the best score among the boxes that hold each obstacle.

    The caller chooses its own cut on scores, so only it can say which obstacles are left over.
    """
    columns = obstacles.T
    distance = footprint_distance(columns[:3], boxes, boxes[:, 3:5] / 2 + _EXPLAINED_MARGIN_M)
    roofs_m = boxes[:, 2:3] + boxes[:, 5:6] / 2 + _EXPLAINED_MARGIN_M
    beyond = torch.maximum(distance.floor(), columns[2] + columns[5] / 2 - roofs_m)
    return (scores[:, None] - beyond * 1e6).amax(0).relu()
