"""The early- and late-fusion members side by side."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from steadysight.defences.voting import Opinions
from steadysight.fusion.early import EarlyFusion, painted_points
from steadysight.fusion.late import LateFusion, pairings
from steadysight.fusion.lidar_vote import LidarVote
from steadysight.fusion.sight import Sight, outlines_of

_MIN_SHOWN = 0.25


class Clues(NamedTuple):
    """Leading dimensions are (cameras, K)."""

    painted: Tensor
    pairing: Tensor
    context: Tensor
    seen: Tensor  # 1 where that camera has the box in view


def gather_clues(vote: LidarVote, sight: Sight, plane: Tensor) -> Clues:
    outlines = outlines_of(vote.view.boxes, plane, sight.sensor_to_shares)
    context = torch.cat([vote.view.context, vote.evidence[:, :1] / 3], 1)
    return Clues(
        painted_points(vote, sight, plane),
        pairings(vote, outlines, sight.detections),
        context.expand(len(outlines.shown), -1, -1),
        (outlines.shown > _MIN_SHOWN).float(),
    )


class CameraMembers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.early, self.late = EarlyFusion(15), LateFusion(15)

    def forward(self, clues: Clues) -> Opinions:
        """Where several cameras see a box, their opinions are averaged."""
        painted, pairing, context = (part.flatten(0, 1) for part in clues[:3])
        out = torch.stack([self.early(painted, context), self.late(pairing, context)])
        cameras = clues.seen.sum(0)
        weights = (clues.seen / cameras.clamp(min=1))[..., None]
        out = (torch.unflatten(out, 1, clues.seen.shape) * weights).sum(1)
        return Opinions(out[..., 0], out[..., 1:8] * 0.03, out[..., 8:] - 2.5, cameras.clamp(max=1))
