"""Training the two camera members on frames that have both sensors; the branches stay fixed."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from steadysight.camera.image_net import resize
from steadysight.defences.voting import MAX_CORRECTION, bounded
from steadysight.fusion.camera_members import Clues, gather_clues
from steadysight.fusion.lidar_vote import LidarVote
from steadysight.fusion.model import Model
from steadysight.fusion.sight import in_shares
from steadysight.lidar.refiner import correction_to
from steadysight.training.bad_conditions import worsen_image
from steadysight.training.box_targets import Targets, box_losses, match_labels, quality_of
from steadysight.training.pictures import recolour
from steadysight.training.scenes import Scene, Scenes
from steadysight.training.stage import device_of

_STEPS_PER_STOCK = 25
_MAX_SHIFT = 3.0  # the vote scales this down, and bounds it again


class Observation(NamedTuple):
    scene: Scene
    vote: LidarVote
    clues: Clues
    targets: Targets


@torch.no_grad()
def observe(
    model: Model,
    scenes: Scenes,
    index: int,
    mirrored: bool,
    harm: Generator | None = None,
    hardening: Collection[str] = (),
) -> Observation:
    """Run both branches on a frame. `harm` makes both err on it as they would on a new one."""
    device, sample, scene = device_of(model), scenes.samples[index], scenes.load(index)
    to_shares = torch.zeros(1, 3, 4, device=device)
    image = torch.zeros(1, 1, 1, 3, device=device)
    if (pixels := sample.image()) is not None:
        pixels = pixels if harm is None else worsen_image(pixels, hardening, harm)
        image = torch.tensor(pixels, device=device)[None]
        to_shares = in_shares(
            to_shares.new_tensor(sample.calibration().lidar_to_image)[None], image
        )
    rgb = resize(image, model.config.image_hw)
    if mirrored:
        side = np.array([1, -1, 1, 1, 1, 1, -1], np.float32)
        scene = replace(
            scene, xyz=scene.xyz * side[:3], boxes=scene.boxes * side, plane=scene.plane * side[:3]
        )
        to_shares = to_shares * to_shares.new_tensor(side[:4])
        to_shares[:, 0] = to_shares[:, 2] - to_shares[:, 0]
        rgb = rgb.flip(3)
    if harm is not None:
        kept = harm.random(len(scene.xyz)) < harm.uniform(0.15, 1.2)
        # Thinned but not shaken: noise swells boxes, and the members would learn to shrink all.
        scene = scene.where(kept)
        if "sensor_dropout" in hardening and harm.random() < 0.1:  # a fault that health may miss
            rgb = rgb.roll(int(harm.integers(rgb.shape[3])), 3)
        rgb = (recolour(rgb, harm) + torch.randn_like(rgb) * harm.uniform(0, 12)).clamp(0, 255)
        to_shares[:, :2] += to_shares[:, 2:] * to_shares.new_tensor(
            harm.normal(0, [[0.0015], [0.004]])
        )
    scan, seed = scene.scan(device), torch.tensor([index], device=device)
    vote = model.lidar_vote(scan, seed)
    clues = gather_clues(vote, model.see(rgb, to_shares, seed)[0], scan.plane)
    return Observation(scene, vote, clues, match_labels(vote.view.boxes, scene))


class FusionStage:
    def __init__(
        self, model: Model, scenes: Scenes, batch: int, hardening: Collection[str] = ()
    ) -> None:
        self.hardening = hardening
        self.model, self.module, self.scenes, self.batch = model, model.fusion, scenes, batch

    def losses(self, rng: Generator) -> Iterator[dict[str, Tensor]]:
        while True:
            frames = [self._rows(rng) for _ in range(self.batch)]
            stock = [torch.cat(column) for column in zip(*frames, strict=True)]
            # Most proposals are plainly nothing, and teach little.
            chances = 0.1 + (stock[0] + 3).sigmoid()
            for _ in range(_STEPS_PER_STOCK):
                rows = chances.multinomial(self.batch * 4, replacement=True)
                yield self._losses(*(column[rows] for column in stock))

    def _rows(self, rng: Generator) -> list[Tensor]:
        _, vote, clues, targets = observe(
            self.model, self.scenes, self.scenes.pick(rng), rng.random() < 0.5, rng, self.hardening
        )
        usable = targets.known & (vote.valid * clues.seen[0] > 0)
        usable[0] |= ~usable.any()
        wanted, _ = correction_to(vote.view, targets.boxes)
        quality = quality_of(vote.view.boxes, targets) * (vote.labels == targets.classes)
        columns = [vote.evidence[:, 0], quality, wanted, *targets, *(clue[0] for clue in clues)]
        return [column[usable] for column in columns]

    def _losses(
        self, logit: Tensor, quality: Tensor, wanted: Tensor, *rest: Tensor
    ) -> dict[str, Tensor]:
        targets, clues = Targets(*rest[:3]), Clues(*(clue[None] for clue in rest[3:]))
        opinions = self.module(clues)
        losses = {}
        for member, name in enumerate(("early", "late")):
            shifted = logit + bounded(opinions.shift[member], _MAX_SHIFT)
            correction = bounded(opinions.correction[member], logit.new_tensor(MAX_CORRECTION))
            box = box_losses(correction, opinions.log_spread[member], wanted, targets)
            losses[f"{name} score"] = 2 * functional.binary_cross_entropy_with_logits(
                shifted, quality
            )
            losses[f"{name} box"] = box["box"] + box["spread"]
        return losses
