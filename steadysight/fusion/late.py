"""Late fusion: each LiDAR box meets the camera's own best detection of it (after CLOCs)."""

import torch
from torch import Tensor, nn

from steadysight.camera.image_net import ImageDetections
from steadysight.fusion.lidar_vote import LidarVote
from steadysight.fusion.sight import Outlines
from steadysight.lidar.refiner import CONTEXT
from steadysight.scene.overlap import image_area, image_intersection, iou_image

_PAIRING, _WIDTH = 10, 48
OVERLAP, HIDDEN = 0, 1  # columns of a pairing that the health check reads too


def pairings(vote: LidarVote, outlines: Outlines, detections: ImageDetections) -> Tensor:
    """(C, K, _PAIRING): how well each box and its match agree, and whether a match is expected."""
    ours = outlines.rectangles
    overlaps = iou_image(ours[:, :, None], detections.rectangles[:, None], torch)
    chances = detections.logits.sigmoid()
    same_class = chances.index_select(2, vote.labels).transpose(1, 2)
    best = (overlaps * overlaps * (chances.amax(2)[:, None] + same_class)).argmax(2, keepdim=True)
    overlap = overlaps.gather(2, best)
    chance = same_class.gather(2, best)
    any_chance = chances.amax(2, keepdim=True).gather(1, best)
    theirs = detections.rectangles.gather(1, best.expand(-1, -1, 4))

    size = (ours[..., 2:] - ours[..., :2]) + 1e-3
    moved = (theirs[..., :2] + theirs[..., 2:] - ours[..., :2] - ours[..., 2:]) / size
    grown = (theirs[..., 2:] - theirs[..., :2]) / size - 1
    handedness = vote.view.mirror[:, :1] * vote.view.mirror[:, 1:2]
    misfit = torch.cat([moved[..., :1] * handedness, moved[..., 1:], grown], 2).clamp(-0.5, 0.5)

    # A camera cannot be blamed for missing what stands behind another object.
    range_m2 = (vote.view.boxes[:, :2] ** 2).sum(1)
    in_front = (
        (range_m2 < 0.95 * range_m2[:, None]).float() * vote.evidence[:, 0].sigmoid() * vote.valid
    )
    covered = image_intersection(ours[:, :, None], ours[:, None], torch) * in_front
    hidden = covered.amax(2, keepdim=True) / (image_area(ours)[..., None] + 1e-9)
    support = overlap * overlap * chance.sqrt() * 3
    parts = [
        overlap,
        hidden,
        chance,
        any_chance,
        support,
        outlines.shown[..., None],
        misfit * overlap * 4,
    ]
    return torch.cat(parts, 2)


class LateFusion(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.head = nn.Sequential(
            nn.Linear(_PAIRING + CONTEXT + 1, _WIDTH),
            nn.ReLU(),
            nn.Linear(_WIDTH, _WIDTH),
            nn.ReLU(),
            nn.Linear(_WIDTH, outputs),
        )

    def forward(self, pairing: Tensor, context: Tensor) -> Tensor:
        opinion: Tensor = self.head(torch.cat([pairing, context], 1))
        return opinion
