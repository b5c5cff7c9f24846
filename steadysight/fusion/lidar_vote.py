"""The LiDAR member: proposals, refined twice. It never sees the image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from steadysight.defences.mc_dropout import consensus
from steadysight.fusion.config import ModelConfig
from steadysight.lidar.bev_net import BevNet, Proposals, propose
from steadysight.lidar.neighbourhoods import Neighbourhoods, gather_points, pool_points, rank_points
from steadysight.lidar.occupancy import Voxels
from steadysight.lidar.refiner import Refiner, View, apply_correction, view_of
from steadysight.lidar.scan import Scan
from steadysight.scene.boxes import is_vehicle, points_inside

MIN_PROPOSAL_LOGIT = -3.5  # a chance of 3%


class LidarVote(NamedTuple):
    view: View  # the final boxes, levelled, with their points
    near: Neighbourhoods
    valid: Tensor  # (K,) 1 for a real proposal with returns inside it
    labels: Tensor  # (K,)
    class_logs: Tensor  # (K, classes)
    evidence: Tensor  # (K, 5) refiners' logit, heat map's, log class chance, log spread, is small
    variance: Tensor  # (K, 7) of a correction to the view's boxes
    class_chances: Tensor  # (samples, K, classes + 1)
    overflow: Tensor  # () 1 if the encoder had no room for part of the scan


def propose_with_points(
    bev: BevNet, scan: Scan, config: ModelConfig, points: int, key: Tensor
) -> tuple[Proposals, Neighbourhoods]:
    """Proposals too weak to refine get no points."""
    occupancy = Voxels.of(config.grid).occupancy(scan.xyz)
    proposals = propose(bev(occupancy[None]), config.grid, config.proposals)
    weak = (proposals.logits.amax(1, keepdim=True) < MIN_PROPOSAL_LOGIT).float()
    sought = proposals.boxes + weak * proposals.boxes.new_tensor([-1000, 0, 0, 0, 0, 0, 0])
    ranks = rank_points(scan.sensor_xyz, scan.xyz[2], key, config.grid.all_round)
    pool = pool_points(scan.xyz, ranks, sought.detach(), config.grid)
    return proposals, gather_points(*pool, sought, points)


def refine(
    proposals: Proposals, near: Neighbourhoods, refiners: Sequence[Refiner], masks: Tensor
) -> LidarVote:
    """masks: (refiners, samples, 1, EMBEDDING) dropout."""
    # A first look squares each box up, so that the ensemble judges a box that is nearly right.
    view = view_of(proposals.boxes, near)
    first = refiners[0].estimate(refiners[0].embed(view), masks.new_ones(1))
    view = view_of(apply_correction(view, first.correction), near)
    agreed = consensus(
        [r.estimate(r.embed(view), mask) for r, mask in zip(refiners, masks, strict=True)]
    )

    boxes = apply_correction(view, agreed.correction)
    backwards = (agreed.forward * view.mirror[:, 0] < 0).float()
    boxes = torch.cat([boxes[:, :6], boxes[:, 6:] + math.pi * backwards[:, None]], 1)
    class_logs = (agreed.class_chances.mean(0)[:, :-1] + 1e-9).log()
    class_logs = (class_logs + proposals.logits).log_softmax(1)
    spread = relative_spread(agreed.variance, boxes)
    evidence = [
        agreed.quality,
        proposals.logits.amax(1).clamp(min=-10),
        class_logs.amax(1),
        spread.log() + 3,
        1 - is_vehicle(boxes).float(),
    ]
    has_returns = points_inside(near.xyz, boxes, 0.1, torch).float().amax(1) * near.counts.clamp(
        max=1
    )
    return LidarVote(
        view_of(boxes, near),
        near,
        has_returns,
        class_logs.argmax(1),
        class_logs,
        torch.stack(evidence, 1),
        agreed.variance,
        agreed.class_chances,
        proposals.overflow,
    )


def relative_spread(variance: Tensor, boxes: Tensor) -> Tensor:
    """(K,) how far the box may be off, as a share of its own size."""
    return torch.cat([variance[:, :3] / boxes[:, 3:6] ** 2, variance[:, 3:6]], 1).mean(1).sqrt()
