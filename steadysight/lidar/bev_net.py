"""The first stage: a small U-net from occupancy to proposals."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from steadysight.lidar.grid import CELL_M, SLICES, Grid
from steadysight.lidar.layers import FineMap, conv_block, doubled, find_peaks, pick
from steadysight.lidar.occupancy import Voxels
from steadysight.lidar.sparse_encoder import SparseEncoder

FEATURE_CELL_M = 2 * CELL_M
_FAVOUR_AHEAD = 2.0  # in logits, so that clutter at the sides does not crowd out what is in front


class BevMaps(NamedTuple):
    heat: Tensor  # (B, classes, X, Y) logits of an object's centre
    codes: Tensor  # (B, 8, X/2, Y/2) see `encode_boxes`
    overflow: Tensor  # () 1 if the encoder had no room for some voxels


class Proposals(NamedTuple):
    boxes: Tensor  # (K, 7) in the levelled frame; which end is the front is left open
    logits: Tensor  # (K, classes)
    overflow: Tensor  # () as in `BevMaps`


class BevNet(nn.Module):
    def __init__(self, classes: int, width: int, sparse: bool = False) -> None:
        super().__init__()
        wide = 2 * width
        self.sparse = SparseEncoder(width) if sparse else None
        first = nn.Identity() if sparse else conv_block(SLICES, width, 2, 2)
        self.fine = nn.Sequential(first, conv_block(width, width))
        self.middle = nn.Sequential(conv_block(width, wide, 3, 2), conv_block(wide, wide))
        self.coarse = nn.Sequential(
            conv_block(wide, wide, 3, 2), conv_block(wide, wide), conv_block(wide, wide)
        )
        self.middle_up = nn.Sequential(conv_block(wide, wide), conv_block(wide, width, 1))
        self.fine_up = conv_block(width, width)
        self.heat = FineMap(width, classes, start=-4.0)
        self.codes = nn.Conv2d(width, 8, 1)

    def forward(self, occupancy: Tensor) -> BevMaps:
        overflow = occupancy.new_zeros(())
        if self.sparse is not None:
            occupancy, overflow = self.sparse(occupancy)
        fine = self.fine(occupancy)
        middle = self.middle(fine)
        middle = self.middle_up(middle + doubled(self.coarse(middle)))
        features = self.fine_up(fine + doubled(middle))
        return BevMaps(self.heat(features), self.codes(features).float(), overflow)


def encode_boxes(boxes: Tensor, cell_xy_m: Tensor) -> Tensor:
    """Offset from the cell, height, log size, and twice the yaw, which is blind to heading."""
    axis = 2 * boxes[..., 6:]
    offset_m = boxes[..., :2] - cell_xy_m
    return torch.cat([offset_m, boxes[..., 2:3], boxes[..., 3:6].log(), axis.cos(), axis.sin()], -1)


def propose(maps: BevMaps, grid: Grid, count: int, favour: Tensor | None = None) -> Proposals:
    """The best `count` centres of a batch of one. `favour` is as for `find_peaks`."""
    if favour is None and not grid.all_round:
        x, y = (Voxels.of(grid).centres_m(axis, maps.heat) for axis in (0, 1))
        favour = (x[:, None] > y.abs()).float() * _FAVOUR_AHEAD
    logits, rows, columns = find_peaks(maps.heat, count, 0.0 if favour is None else favour)
    codes = pick(maps.codes, rows * maps.codes.shape[3] + columns)[0]
    cells = torch.stack([rows[0], columns[0]], -1).float()
    cell_xy_m = (cells + 0.5) * FEATURE_CELL_M + codes.new_tensor([grid.x_min_m, grid.y_min_m])
    size_m = codes[:, 3:6].clamp(-2, 3).exp()
    yaw = torch.atan2(codes[:, 7:], codes[:, 6:7]) / 2
    boxes = torch.cat([cell_xy_m + codes[:, :2], codes[:, 2:3], size_m, yaw], 1)
    return Proposals(boxes, logits[0], maps.overflow)
