"""The model as an attacker runs it: near one place only, and with gradients through every defence.

It is made of the graph's own parts. Only the exported file ever judges an attack.
"""

import math
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from steadysight.attacks.goals import NOTHING, Candidates, Goal, strongest
from steadysight.attacks.smooth_checks import ray_leeway, survival
from steadysight.camera.image_net import STRIDE, decode_rectangles, resize
from steadysight.defences.point_purification import false_returns
from steadysight.defences.range_image import COLUMN_DEG, RangeImage
from steadysight.defences.ray_geometry import origin_is_known
from steadysight.fusion.camera_members import gather_clues
from steadysight.fusion.lidar_vote import MIN_PROPOSAL_LOGIT, LidarVote, refine
from steadysight.fusion.model import Model
from steadysight.fusion.sight import Sight, in_shares
from steadysight.fusion.suppression import clashes
from steadysight.lidar.bev_net import propose
from steadysight.lidar.grid import BLOCK_M, Grid
from steadysight.lidar.layers import with_gradient_of
from steadysight.lidar.levelling import level_boxes
from steadysight.lidar.neighbourhoods import gather_points, rank_points
from steadysight.lidar.occupancy import Voxels
from steadysight.lidar.refiner import apply_correction
from steadysight.lidar.scan import FAR_M, Scan
from steadysight.scene.calibration import Calibration
from steadysight.scene.frame import Frame
from steadysight.scene.result import MEMBERS

_WINDOW_M = 10.0  # on each side of the goal
_PROPOSALS = 3
_IMAGE_MARGIN, _IMAGE_BLOCK = 144, 32  # network pixels; with less around it, a score changes
_LOGITS_PER_SHARE = 40.0  # so that a check counts only when a box is near to failing it
_CACHED_SEEDS = 2


class _Lidar(NamedTuple):
    vote: LidarVote
    plane: Tensor
    hurdles: Tensor  # (K, H) logits that must all be positive for the box to be reported


class StandIn:
    """Call it with new points, a new image, or both; None stands for the frame's own.

    With no goal it covers the whole frame. `member` is one of `MEMBERS`, "camera" or None.
    """

    def __init__(
        self, model: Model, frame: Frame, goal: Goal | None, member: str | None, cut: float
    ) -> None:
        self.model, self.frame, self.goal, self.member = model, frame, goal, member
        self.cut_logit = math.log(cut / (1 - cut))
        to_image = (frame.calibration or Calibration()).lidar_to_image
        self.to_image = torch.tensor(to_image, dtype=torch.float32)[None]
        self.grid = model.config.grid if goal is None else _window(model.config.grid, goal)
        self._own_sight = cache(self._see_own)

    def __call__(self, points: Tensor | None, image: Tensor | None, seed: int) -> Candidates:
        if self.member == "camera":
            assert image is not None
            return self._rectangles(image, seed)
        lidar = self._own_lidar if points is None else self._lidar(points, seed)
        vote, model = lidar.vote, self.model
        levelled, logits = vote.view.boxes, model.vote.lidar_logits(vote.evidence)
        if self.member != "lidar" and self.frame.image is not None:
            # A fixed image is looked at with a few seeds, again and again.
            rgb, sight = (
                self._own_sight(seed % _CACHED_SEEDS) if image is None else self._see(image, seed)
            )
            clues, clash = gather_clues(vote, sight, lidar.plane), clashes(levelled.detach())
            faults = model.camera_health(rgb, self.to_image, vote, clues, clash)
            heard = 1 - faults.amax(1, keepdim=True)
            opinions = model.fusion(clues._replace(seen=clues.seen * heard))
            ballot = model.vote(vote.evidence, vote.variance, opinions, model.defences.voting)
            row = -1 if self.member is None else MEMBERS.index(self.member)
            levelled, logits = (
                apply_correction(vote.view, ballot.corrections[row]),
                ballot.logits[row],
            )
            if model.defences.health and image is not None:
                # A camera that is caught lying loses its votes, so the attack must not be caught.
                exposure = (0.1 - model.camera_agreement(vote, clues, clash)).relu().sum()
                caution = _LOGITS_PER_SHARE * exposure
                return self._candidates(lidar, levelled, logits)._replace(caution=caution)
        return self._candidates(lidar, levelled, logits)

    def _candidates(self, lidar: _Lidar, levelled: Tensor, logits: Tensor) -> Candidates:
        logs = lidar.vote.class_logs
        rivals = (logs[:, None] + torch.eye(logs.shape[1]) * 4 * NOTHING).amax(2)
        common = torch.cat([(logits - self.cut_logit)[:, None], lidar.hurdles], 1)
        hurdles = torch.cat(
            [common[:, None].expand(-1, logs.shape[1], -1), (logs - rivals)[..., None]], 2
        )
        return Candidates(level_boxes(levelled, -lidar.plane), -strongest(-hurdles))

    @cached_property
    def _own_lidar(self) -> _Lidar:
        return self._lidar(torch.tensor(self.frame.points), 0)

    def _lidar(self, points: Tensor, seed: int) -> _Lidar:
        model, voxels = self.model, Voxels.of(self.grid)
        scan = Scan.levelled(points[:, :3].T, model.config.grid.all_round)
        checked = bool(origin_is_known(scan.plane, torch.eye(4)))
        purifying = checked and model.defences.point_purification
        checking = checked and model.defences.ray_geometry
        removed, weights = torch.zeros(len(points)), torch.ones(len(points))
        if purifying or checking:
            rays = RangeImage(scan, self._bearings_deg())
        if purifying:
            removed = false_returns(scan, rays)[0]
            weights = survival(scan, rays, removed) if points.requires_grad else weights

        index = voxels.index(voxels.position(scan.xyz.detach()))
        rows = index.nonzero()[:, 0]
        occupancy = voxels.fill(index * (removed == 0))
        if points.requires_grad:
            occupancy = with_gradient_of(occupancy, voxels.spread(scan.xyz[:, rows], weights[rows]))
        maps = model.bev(occupancy[None])
        favour = None if self.goal is None else 50.0 * _around(voxels, self.goal)
        count = model.config.proposals if self.goal is None else _PROPOSALS
        proposals = propose(maps, self.grid, count, favour)

        rows, wanted = rows[removed[rows] == 0], model.config.points_per_proposal
        xyz = torch.cat([scan.xyz[:, rows], torch.full((3, wanted), FAR_M)], 1)
        ranks = torch.cat(
            [
                rank_points(
                    scan.sensor_xyz[:, rows],
                    xyz[2, :-wanted],
                    model.sampling_key(torch.tensor([seed])),
                    model.config.grid.all_round,
                ),
                torch.ones(wanted),
            ]
        )
        near = gather_points(xyz, ranks, proposals.boxes, wanted)
        vote = refine(proposals, near, *model.ensemble(torch.tensor([seed])))
        hurdles = torch.stack(
            [proposals.logits.amax(1) - MIN_PROPOSAL_LOGIT, NOTHING * (1 - 2 * vote.valid)], 1
        )
        if checking:
            room = ray_leeway(level_boxes(vote.view.boxes, -scan.plane), scan, rays)
            hurdles = torch.cat([hurdles, _LOGITS_PER_SHARE * room], 1)
        return _Lidar(vote, scan.plane, hurdles)

    def _bearings_deg(self) -> tuple[float, float]:
        first_deg, last_deg = self.model.config.grid.bearings_deg
        if self.goal is None:
            return first_deg, last_deg
        x, y, _, length, width = self.goal.box[:5].tolist()
        half_deg = math.degrees(math.atan2(math.hypot(length, width) / 2 + 1, math.hypot(x, y))) + 2
        middle = round((math.degrees(math.atan2(y, x)) - first_deg) / COLUMN_DEG)
        columns = math.ceil(half_deg / COLUMN_DEG)
        return first_deg + (middle - columns) * COLUMN_DEG, first_deg + (
            middle + columns
        ) * COLUMN_DEG

    def _see_own(self, seed: int) -> tuple[Tensor, Sight]:
        return self._see(torch.tensor(self.frame.image), seed)

    def _see(self, image: Tensor, seed: int) -> tuple[Tensor, Sight]:
        rgb = resize(image[None], self.model.config.image_hw)
        return rgb, self.model.see(
            rgb, in_shares(self.to_image, image[None]), torch.tensor([seed])
        )[0]

    def _rectangles(self, image: Tensor, seed: int) -> Candidates:
        """Every cell is a candidate, so that an attack does not chase one peak after another."""
        height, width = self.model.config.image_hw
        rgb, warp = self.model.purified(resize(image[None], (height, width)), torch.tensor([seed]))
        first, last = 0, width
        if self.goal is not None:
            ends = self.goal.rectangle[::2] * width / image.shape[1] + (
                -_IMAGE_MARGIN,
                _IMAGE_MARGIN,
            )
            first, last = ((ends / _IMAGE_BLOCK).round() * _IMAGE_BLOCK).clip(0, width).astype(int)
        maps = self.model.camera(rgb[..., first:last])
        logits = torch.nn.functional.max_pool2d(maps.heat, 2)[0].flatten(1).T
        rows, columns = torch.from_numpy(np.indices(maps.codes.shape[2:])).flatten(1)
        rectangles = decode_rectangles(maps.codes[0].flatten(1).T, rows, columns + first // STRIDE)
        shares = warp.undone().moved(rectangles / torch.tensor([width, height] * 2)).clamp(0, 1)
        lead = logits - (logits[:, None] + torch.eye(logits.shape[1]) * 4 * NOTHING).amax(2)
        # Only where a cell is reported does its class need to lead.
        strengths = torch.minimum(logits - self.cut_logit, lead + (-logits).relu() * 4)
        return Candidates(shares * torch.tensor([image.shape[1], image.shape[0]] * 2), strengths)


def _window(grid: Grid, goal: Goal) -> Grid:
    """It starts on a whole block, so that the network's strides fall as they do on `grid`."""
    limits = []
    for centre_m, low_m, high_m in zip(
        goal.box[:2], (grid.x_min_m, grid.y_min_m), (grid.x_max_m, grid.y_max_m), strict=True
    ):
        centre_m = min(max(round(centre_m / BLOCK_M) * BLOCK_M, low_m), high_m)
        limits += [max(centre_m - _WINDOW_M, low_m), min(centre_m + _WINDOW_M, high_m)]
    return Grid(*limits)


def _around(voxels: Voxels, goal: Goal) -> Tensor:
    x, y = (voxels.centres_m(axis, torch.zeros(0)) - float(goal.box[axis]) for axis in (0, 1))
    return torch.hypot(x[:, None], y) < float(goal.box[3]) / 2 + 0.6
