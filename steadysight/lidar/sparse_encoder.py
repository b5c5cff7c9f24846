"""A sparse-voxel encoder in the manner of SECOND (Yan et al., 2018).

It trains on spconv. The same weights run on neighbour tables, which is what is exported.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from steadysight.lidar.grid import SLICES
from steadysight.lidar.neighbour_tables import Sites, Size, neighbours, sites_of
from steadysight.lidar.spconv_bridge import guarded

_SLICES_PER_VOXEL = 2
_HEIGHT = SLICES // _SLICES_PER_VOXEL
_AROUND, _STILL = (3, 3, 3), (1, 1, 1)
_VOXELS_PER_COLUMN, _MIN_CAPACITY = 0.35, 8000  # the capacity of the finest level


class SparseLayer(nn.Module):
    """A 3x3x3 kernel keeps the same voxels filled (submanifold). Any other tiles the volume."""

    def __init__(self, inputs: int, outputs: int, kernel: Size = _AROUND) -> None:
        super().__init__()
        self.inputs, self.outputs, self.kernel = inputs, outputs, kernel
        self.linear = nn.Linear(math.prod(kernel) * inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, features: Tensor, table: Tensor, used: Tensor) -> Tensor:
        mean, variance = (self.norm.get_buffer(f"running_{name}") for name in ("mean", "var"))
        gain = self.norm.weight * (variance + self.norm.eps).rsqrt()
        bias = self.norm.bias - mean * gain
        around = functional.embedding(table, features).flatten(1)
        return functional.linear(around, self.linear.weight * gain[:, None], bias).relu() * used

    def on_spconv(self, voxels: Any) -> Any:
        import spconv.pytorch as spconv

        sizes = (self.inputs, self.outputs, self.kernel)
        if self.kernel == _AROUND:
            conv = spconv.SubMConv3d(*sizes, bias=False, indice_key=str(voxels.spatial_shape))
        else:
            conv = spconv.SparseConv3d(*sizes, self.kernel, bias=False)
        del conv.weight  # ours, so that a checkpoint loads where there is no spconv
        conv.weight = self.linear.weight.view(self.outputs, *self.kernel, self.inputs)
        voxels = conv(voxels)
        return voxels.replace_feature(self.norm(voxels.features).relu())


class SparseEncoder(nn.Module):
    """(B, SLICES, X, Y) occupancy to (B, width, X/2, Y/2) features, and 1 if voxels were lost."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = [
            SparseLayer(_SLICES_PER_VOXEL + 1, 16),
            SparseLayer(16, 32, (2, 2, 2)),
            SparseLayer(32, 32),
            SparseLayer(32, 32),
            SparseLayer(32, width, (1, 1, _HEIGHT // 2)),
        ]
        self.stack = nn.ModuleList(self.layers)

    def forward(self, occupancy: Tensor) -> tuple[Tensor, Tensor]:
        if self.training:
            return self.on_spconv(occupancy), occupancy.new_zeros(())
        return self.on_tables(occupancy)

    def on_spconv(self, occupancy: Tensor) -> Tensor:
        import spconv.pytorch as spconv

        volume = torch.unflatten(occupancy.permute(0, 2, 3, 1), 3, (_HEIGHT, _SLICES_PER_VOXEL))
        places = (volume[..., 0] + volume[..., 1]).nonzero()
        # Batch statistics need two voxels at every level, which empty crops would not give.
        if len(torch.unique(places[:, :3] // places.new_tensor([1, 2, 2]), dim=0)) < 2:
            places = places.new_tensor([[0, 0, 0, 0], [0, 2, 2, 0]])
        features = _voxel_features(volume[places.unbind(1)], places[:, 3])

        def work() -> Tensor:
            voxels = spconv.SparseConvTensor(
                features, places.int().contiguous(), list(volume.shape[1:4]), len(volume)
            )
            for layer in self.layers:
                voxels = layer.on_spconv(voxels)
            dense = features.new_zeros(len(volume), *voxels.spatial_shape[:2], layer.outputs)
            dense[voxels.indices[:, :3].long().unbind(1)] = voxels.features
            return dense.permute(0, 3, 1, 2)

        return guarded(work, list(self.parameters()))

    def on_tables(self, occupancy: Tensor) -> tuple[Tensor, Tensor]:
        """For a batch of one."""
        length, width = (int(size) for size in occupancy.shape[2:])
        volume = occupancy[0].permute(1, 2, 0).reshape(length, width, _HEIGHT, _SLICES_PER_VOXEL)
        filled = _pooled(volume.detach().flatten(2), (1, 1, _SLICES_PER_VOXEL))
        capacity = max(int(length * width * _VOXELS_PER_COLUMN), _MIN_CAPACITY)
        sites = sites_of(filled, capacity)
        x, y, z = sites.places.unbind()
        cells = ((x * width + y) * _HEIGHT + z).long()
        features = _voxel_features(functional.embedding(cells, volume.flatten(0, 2)), z)
        features, overflow = features * sites.used, sites.overflow
        table: Tensor | None = None
        for layer in self.layers:
            if layer.kernel == _AROUND:
                table = neighbours(sites, sites, _AROUND, _STILL, 1) if table is None else table
                features = layer(features, table, sites.used)
                continue
            filled, capacity = _pooled(filled, layer.kernel), capacity // 2
            coarse = sites_of(filled, capacity)
            tiles = neighbours(sites, coarse, layer.kernel, layer.kernel, 0)
            features, sites, table = layer(features, tiles, coarse.used), coarse, None
            overflow = torch.maximum(overflow, sites.overflow)
        return _dense(features, sites), overflow


def _voxel_features(slices: Tensor, level: Tensor) -> Tensor:
    """Which slices are filled, and the height, to which a convolution is otherwise blind."""
    return torch.cat([slices, level[:, None].float() / 4 - 2], 1)


def _pooled(filled: Tensor, tile: Size) -> Tensor:
    """1 for each tile that holds a filled voxel."""
    length, width, height = (int(size) for size in filled.shape)
    steps = torch.arange(height, device=filled.device)
    filled = filled @ (steps[:, None] // tile[2] == steps[: height // tile[2]]).float()
    if tile[0] > 1:
        tiles = filled.reshape(length // tile[0], tile[0], width // tile[1], tile[1], -1)
        filled = tiles.sum(1).sum(2)
    return filled.clamp(max=1)


def _dense(features: Tensor, sites: Sites) -> Tensor:
    return functional.embedding(sites.rows[..., 0].long(), features).permute(2, 0, 1)[None]
