"""The vote among the LiDAR, early-fusion and late-fusion members, and its calibration."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from steadysight.defences.mc_dropout import laplace_variance

# The most that a camera member can say of a box, whatever the image shows.
MAX_LOGIT_SHIFT = 2.5
MAX_CORRECTION = (0.15, 0.1, 0.1, 0.05, 0.04, 0.04, 0.04)  # metres, log ratios of size, radians
# The shares of those that reach the joint decision. An attacker who owns the image reaches either
# bound at will, and these hold that harm to about 2 points of mean AP.
JOINT_SHIFT_SHARE, JOINT_CORRECTION_SHARE = 0.16, 0.04
_DISSENT_WEIGHT = 0.75


class Opinions(NamedTuple):
    """What the two camera members would change about each LiDAR box, before any bound."""

    shift: Tensor  # (2, K) of the logit
    correction: Tensor  # (2, K, 7)
    log_spread: Tensor  # (2, K, 7)
    present: Tensor  # (K,) 1 where a healthy camera sees the box


class Ballot(NamedTuple):
    """Rows are the LiDAR, early and late members, then their joint decision."""

    logits: Tensor  # (4, K)
    corrections: Tensor  # (4, K, 7) to the LiDAR box
    variance: Tensor  # (K, 7) of the joint box


def bounded(values: Tensor, limit: Tensor | float) -> Tensor:
    return (values / limit).tanh() * limit


def doubt(ballot: Ballot) -> Tensor:
    """(K,) from 0 to 1: the score's complement, with the camera's dissent counted in full.

    The bound that keeps a lying camera from vetoing a box also mutes an honest one.
    """
    lidar, camera = ballot.logits[0], ballot.logits[1:3].mean(0)
    return (_DISSENT_WEIGHT * (lidar - camera) - camera).sigmoid()


class Vote(nn.Module):
    evidence_weights: Tensor
    camera_weights: Tensor
    platt: Tensor
    spread_scale: Tensor
    camera_trained: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Starting points for a fit on held-out drives; see `LidarVote.evidence` for the first.
        self.register_buffer("evidence_weights", torch.tensor([1.0, 0.5, 0.5, -0.2]))
        self.register_buffer("camera_weights", torch.full((2,), 0.4))
        self.register_buffer("platt", torch.tensor([1.0, 0.0, -1.5]))
        self.register_buffer("spread_scale", torch.ones(7))
        self.register_buffer("camera_trained", torch.ones(1))

    def lidar_logits(self, evidence: Tensor) -> Tensor:
        """Small things have their own intercept: far more clutter looks like them."""
        slope, intercept, if_small = self.platt.unbind()
        ranking = (evidence[:, :4] * self.evidence_weights).sum(1)
        return ranking * slope + intercept + evidence[:, 4] * if_small

    def forward(
        self, evidence: Tensor, variance: Tensor, opinions: Opinions, joint: bool
    ) -> Ballot:
        """Without `joint`, the early-fusion member decides alone, as in a plain fused detector."""
        lidar, slope = self.lidar_logits(evidence), self.platt[0]
        shifts = bounded(opinions.shift * self.camera_weights[:, None] * slope, MAX_LOGIT_SHIFT)
        shifts = shifts * opinions.present
        present = opinions.present[:, None]
        corrections = bounded(opinions.correction, variance.new_tensor(MAX_CORRECTION)) * present

        precision = present / laplace_variance(opinions.log_spread)
        fused = (corrections * precision).sum(0) / (precision.sum(0) + 1 / variance)
        shift, correction = shifts[0], corrections[0]
        if joint:
            shift = bounded(shifts.mean(0), JOINT_SHIFT_SHARE * MAX_LOGIT_SHIFT)
            correction = bounded(fused, JOINT_CORRECTION_SHARE * fused.new_tensor(MAX_CORRECTION))
        # The members read the same points, so agreement does not shrink the LiDAR's spread;
        # disagreement widens it.
        variance = variance + ((corrections - (fused if joint else correction)) ** 2).mean(0)
        return Ballot(
            torch.cat([lidar[None], lidar + shifts, (lidar + shift)[None]]),
            torch.cat([torch.zeros_like(correction)[None], corrections, correction[None]]),
            variance * self.spread_scale**2,
        )
