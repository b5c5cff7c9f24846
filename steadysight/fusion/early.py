"""Early fusion: camera features are painted on each proposal's points, before any decision."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from steadysight.camera.image_net import FEATURES
from steadysight.fusion.lidar_vote import LidarVote
from steadysight.fusion.sight import Sight
from steadysight.lidar.levelling import level_points
from steadysight.lidar.refiner import CONTEXT, pool
from steadysight.scene.projection import project_points

_POINTS = 32  # of each proposal; more would fall on the same few feature cells
_WIDTH = 64


def painted_points(vote: LidarVote, sight: Sight, plane: Tensor) -> Tensor:
    """(C, K, points, FEATURES + 6): each point's image features, and its place in the box."""
    xyz = vote.near.xyz[:, :_POINTS]
    sensor_xyz = level_points(xyz.flatten(0, 1).T, -plane).T
    shares, _ = project_points(sensor_xyz, sight.sensor_to_shares, torch)
    features = sight.maps.features
    height, width = features.shape[2:]
    # The nearest cell: a gather of whole rows is many times faster than GridSample.
    row = (shares[..., 1] * height).clamp(0, height - 1).floor()
    column = (shares[..., 0] * width).clamp(0, width - 1).floor()
    cameras = torch.arange(len(features), dtype=row.dtype, device=row.device)[:, None]
    cells = ((cameras * height + row) * width + column).long()
    paint = functional.embedding(cells, features.permute(0, 2, 3, 1).flatten(0, 2))
    places = vote.view.points[:, :_POINTS].expand(len(features), -1, -1, -1)
    return torch.cat([torch.unflatten(paint, 1, (-1, _POINTS)), places], 3)


class EarlyFusion(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.points = nn.Sequential(
            nn.Linear(FEATURES + 6, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH)
        )
        self.head = nn.Sequential(
            nn.Linear(2 * _WIDTH + CONTEXT + 1, _WIDTH),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(_WIDTH, outputs),
        )

    def forward(self, painted: Tensor, context: Tensor) -> Tensor:
        """(B, points, ...) and (B, CONTEXT + 1) to (B, outputs)."""
        features = self.points(painted)
        opinion: Tensor = self.head(torch.cat([pool(features), features.mean(1), context], 1))
        return opinion
