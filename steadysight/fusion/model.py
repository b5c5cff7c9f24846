"""The whole detector, from raw inputs to final boxes. This is the graph that is exported."""

import torch
from torch import Tensor, nn

from steadysight.camera.image_net import ImageNet, detect, resize
from steadysight.defences import health
from steadysight.defences.image_purification import Warp, purify_image, resample
from steadysight.defences.mc_dropout import RandomBank, class_uncertainty, dropout_masks
from steadysight.defences.obstacles import Obstacles, explaining_scores, find_obstacles
from steadysight.defences.point_purification import false_returns
from steadysight.defences.range_image import RangeImage
from steadysight.defences.ray_geometry import origin_is_known, ray_shares, rejections
from steadysight.defences.switches import Defences
from steadysight.defences.voting import Vote, doubt
from steadysight.fusion.camera_members import CameraMembers, Clues, gather_clues
from steadysight.fusion.config import ModelConfig
from steadysight.fusion.late import HIDDEN, OVERLAP
from steadysight.fusion.lidar_vote import LidarVote, propose_with_points, refine
from steadysight.fusion.outputs import Outputs
from steadysight.fusion.sight import Sight, in_shares
from steadysight.fusion.suppression import clashes, survivors
from steadysight.lidar.bev_net import BevNet
from steadysight.lidar.levelling import level_boxes
from steadysight.lidar.refiner import Refiner, apply_correction
from steadysight.lidar.scan import Scan, read_points
from steadysight.scene.boxes import transform_boxes
from steadysight.scene.health import MIN_GROUND_SHARE
from steadysight.scene.overlap import iou_image

LIDAR_BRANCH = ("bev.", "refiners.", "vote.")  # how the names of its tensors start
_MAX_IMAGE_IOU = 0.5


class Model(nn.Module):
    def __init__(self, config: ModelConfig, defences: Defences | None = None) -> None:
        super().__init__()
        self.config, self.defences = config, defences or Defences()
        classes = len(config.classes)
        self.bev = BevNet(classes, config.bev_width, config.encoder == "sparse")
        self.camera = ImageNet(classes)
        self.refiners = nn.ModuleList(Refiner(classes) for _ in range(config.refiners))
        self.fusion = CameraMembers()
        self.vote = Vote()
        self.bank = RandomBank()

    def forward(
        self,
        points: Tensor,
        image: Tensor,
        lidar_to_image: Tensor,
        points_from_sensor: Tensor,
        seed: Tensor,
    ) -> Outputs:
        """`image` may be float, from 0 to 255, so that gradients can reach its pixels."""
        sensor_xyz, point_count = read_points(points, points_from_sensor)
        scan = Scan.levelled(sensor_xyz, self.config.grid.all_round)
        if self.config.own_vehicle_m is not None:
            scan = scan.without(scan.within(self.config.own_vehicle_m))
        rays = RangeImage(scan, self.config.grid.bearings_deg)
        has_origin = origin_is_known(scan.plane, points_from_sensor).float()
        false, airborne_share = false_returns(scan, rays)
        if self.defences.point_purification:
            scan = scan.without(false * has_origin)
        lidar = self.lidar_vote(scan, seed)
        clash = clashes(lidar.view.boxes.detach())

        rgb = resize(image, self.config.image_hw)
        sight, warp = self.see(rgb, in_shares(lidar_to_image @ points_from_sensor, image), seed)
        clues = gather_clues(lidar, sight, scan.plane)
        camera_health = self.camera_health(rgb, lidar_to_image, lidar, clues, clash)
        trusted = 1 - camera_health.amax(1, keepdim=True)
        opinions = self.fusion(clues._replace(seen=clues.seen * trusted))

        ballot = self.vote(lidar.evidence, lidar.variance, opinions, self.defences.voting)
        levelled = apply_correction(lidar.view, ballot.corrections)
        reasons = torch.zeros_like(lidar.valid)
        if self.defences.ray_geometry:  # on the LiDAR's box, so that no image can get one rejected
            boxes = level_boxes(lidar.view.boxes.detach(), -scan.plane)
            reasons = rejections(ray_shares(boxes, rays)) * has_origin

        votes = ballot.logits.sigmoid() * lidar.valid
        refused = reasons.clamp(max=1)
        candidates = torch.cat([votes * (1 - refused), votes[3:] * refused])
        kept = candidates * survivors(candidates, clash)
        scores, rejected_scores = kept[3], kept[4]
        obstacles = self._obstacles(scan)

        def for_caller(boxes: Tensor) -> Tensor:
            moved: Tensor = transform_boxes(
                level_boxes(boxes, -scan.plane), points_from_sensor, torch
            )
            return moved

        order = scores.topk(self.config.proposals).indices
        boxes = for_caller(levelled)[:, order]
        ground_share = health.ground_share(scan)
        lidar_health, missing_bearings = self._lidar_health(
            ground_share, rays, airborne_share, has_origin, lidar.overflow
        )
        return Outputs(
            boxes[3],
            scores[order],
            lidar.labels[order].int(),
            _box_std(ballot.variance[order], boxes[3]),
            class_uncertainty(lidar.class_chances)[order],
            doubt(ballot)[order],
            rejected_scores[order],
            (reasons * rejected_scores.sign())[order].int(),
            boxes[:3],
            votes[:3, order],
            kept[:3, order].sign(),
            opinions.present[order],
            for_caller(obstacles.boxes) * obstacles.boxes[:, 3:4].sign(),
            explaining_scores(obstacles.boxes, levelled[3].detach(), scores),
            torch.cat([scan.plane, ground_share[None]]),
            torch.cat([lidar_health, torch.stack([obstacles.overflow, point_count])]),
            missing_bearings,
            camera_health,
            *_camera_outputs(sight, warp),
        )

    def lidar_vote(self, scan: Scan, seed: Tensor) -> LidarVote:
        count = self.config.points_per_proposal
        found = propose_with_points(self.bev, scan, self.config, count, self.sampling_key(seed))
        return refine(*found, *self.ensemble(seed))

    def sampling_key(self, seed: Tensor) -> Tensor:
        return self.bank.rows(seed, 3)[:, -1]

    def ensemble(self, seed: Tensor) -> tuple[list[Refiner], Tensor]:
        """The refiners that vote, and their dropout masks."""
        refiners = [r for r in self.refiners if isinstance(r, Refiner)]
        refiners = refiners if self.defences.voting else refiners[:1]
        # Ones, made from the seed so that every exported file has the same inputs.
        masks = (seed.float() * 0 + 1).expand(len(refiners), 1, 1, 1)
        if self.defences.mc_dropout:
            uniform = self.bank.rows(seed, len(refiners) * self.config.dropout_samples)
            noise = torch.stack([refiner.noise for refiner in refiners])[:, None, None]
            masks = dropout_masks(torch.unflatten(uniform, 0, (len(refiners), -1, 1)), noise)
        return refiners, masks

    def purified(self, rgb: Tensor, seed: Tensor) -> tuple[Tensor, Warp]:
        return purify_image(rgb, self.bank.rows(seed, 2)[:, :2].flatten(), self.defences)

    def see(self, rgb: Tensor, sensor_to_shares: Tensor, seed: Tensor) -> tuple[Sight, Warp]:
        rgb, warp = self.purified(rgb, seed)
        maps = self.camera(rgb)
        depth = sensor_to_shares[:, 2:]
        across = sensor_to_shares[:, :2] * warp.scale[:, None] + depth * warp.offset[:, None]
        detections = detect(maps, self.config.image_detections)
        return Sight(maps, detections, torch.cat([across, depth], 1)), warp

    def _obstacles(self, scan: Scan) -> Obstacles:
        if self.defences.obstacles:
            return find_obstacles(scan.xyz, self.config.grid)
        return Obstacles(scan.xyz.new_zeros(1, 7), scan.xyz.new_zeros(()))

    def _lidar_health(
        self,
        ground_share: Tensor,
        rays: RangeImage,
        airborne_share: Tensor,
        has_origin: Tensor,
        overflow: Tensor,
    ) -> tuple[Tensor, Tensor]:
        ray_checks, zero = has_origin * float(self.defences.ray_geometry), has_origin * 0
        if not self.defences.health:
            return torch.stack([zero, overflow, ray_checks, zero]), zero[None]
        blind = health.lidar_is_blind(rays).float()
        degraded = health.lidar_is_degraded(rays, airborne_share).float() * has_origin
        degraded = torch.maximum(degraded, (ground_share < MIN_GROUND_SHARE).float()).maximum(
            overflow
        )
        missing = health.missing_bearings(rays, self.config.field_of_view_deg) * has_origin
        return torch.stack([blind, degraded, ray_checks, airborne_share * has_origin]), missing

    def camera_health(
        self, rgb: Tensor, lidar_to_image: Tensor, lidar: LidarVote, clues: Clues, clash: Tensor
    ) -> Tensor:
        absent = 1 - lidar_to_image.abs().sum((1, 2)).sign()[:, None] * self.vote.camera_trained
        if not self.defences.health:
            return torch.cat([absent, absent.new_zeros(len(absent), 5)], 1)
        misaligned = (self.camera_agreement(lidar, clues, clash) < 0).float()
        return torch.cat(
            [absent, health.image_faults(rgb.detach()), misaligned[:, None]], 1
        ).detach()

    def camera_agreement(self, lidar: LidarVote, clues: Clues, clash: Tensor) -> Tensor:
        scores = self.vote.lidar_logits(lidar.evidence).sigmoid() * lidar.valid
        witness = health.witnesses(lidar.view.boxes, scores * survivors(scores, clash))
        witness = witness * clues.seen * (1 - clues.pairing[..., HIDDEN])
        return health.agreement(clues.pairing[..., OVERLAP], witness)


def _box_std(variance: Tensor, boxes: Tensor) -> Tensor:
    """From the variance of a correction, which is in the box's frame and has sizes as ratios."""
    cos2 = boxes[:, 6:].cos() ** 2
    xy = variance[:, :2] * cos2 + variance[:, [1, 0]] * (1 - cos2)
    return torch.cat(
        [xy, variance[:, 2:3], variance[:, 3:6] * boxes[:, 3:6] ** 2, variance[:, 6:]], 1
    ).sqrt()


def _camera_outputs(sight: Sight, warp: Warp) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    rectangles, logits = sight.detections
    scores = logits.amax(2).sigmoid()
    clash = iou_image(rectangles[:, :, None], rectangles[:, None], torch) > _MAX_IMAGE_IOU
    unwarp = warp.undone()
    segments = resample(sight.maps.segments.argmax(1, keepdim=True).int(), unwarp)
    return (
        unwarp.moved(rectangles).clamp(0, 1),
        scores * survivors(scores, clash),
        logits.argmax(2).int(),
        segments[:, 0],
    )
