"""Training the refiners on the first stage's own proposals."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from steadysight.attacks.descent import descend
from steadysight.attacks.regions import Balls
from steadysight.defences.mc_dropout import Consensus, consensus, dropout_masks
from steadysight.fusion.lidar_vote import propose_with_points
from steadysight.fusion.model import Model
from steadysight.lidar.neighbourhoods import Neighbourhoods
from steadysight.lidar.refiner import (
    Estimate,
    Refiner,
    View,
    apply_correction,
    correction_to,
    view_of,
)
from steadysight.scene.boxes import from_box_frame, to_box_frame
from steadysight.training.box_targets import Targets, box_losses, match_labels, quality_of
from steadysight.training.pasting import Paster
from steadysight.training.scan_augmentation import augment_scene
from steadysight.training.scenes import BACKGROUND
from steadysight.training.stage import device_of, half_precision

_STEPS_PER_STOCK = 40
_BOXES_PER_CROP = 8  # turns the recipe's batch of crops into one of boxes
_MAX_SHIFT_M = 0.12
_JITTER = (0.12, 0.08, 0.06, 0.05, 0.035, 0.035, 0.04)  # as a correction, for a box of 4 m


class _Stock(NamedTuple):
    """Proposals with their points; each is learned from several times, differently disturbed."""

    boxes: Tensor
    xyz: Tensor
    counts: Tensor
    labels: Tensor
    classes: Tensor


class RefinerStage:
    def __init__(
        self, model: Model, paster: Paster, batch: int, teacher: Model | None = None
    ) -> None:
        self.teacher = teacher
        self.model, self.module, self.paster, self.batch = model, model.refiners, paster, batch

    def losses(self, rng: Generator) -> Iterator[dict[str, Tensor]]:
        while True:
            parts = [self._stock(rng) for _ in range(self.batch)]
            stock = _Stock(*(torch.cat(column) for column in zip(*parts, strict=True)))
            sizes = stock.labels[:, 3] * stock.labels[:, 4]
            chances = torch.where(stock.classes == BACKGROUND, 0.35, sizes.sqrt().clamp(1, 2) / 2)
            for _ in range(_STEPS_PER_STOCK):
                totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
                for refiner in self.module:  # each sees its own boxes, so their errors differ
                    assert isinstance(refiner, Refiner)
                    rows = chances.multinomial(self.batch * _BOXES_PER_CROP, replacement=True)
                    for name, loss in self._losses(
                        refiner, _Stock(*(c[rows] for c in stock))
                    ).items():
                        totals[name] = totals[name] + loss / len(self.module)
                yield totals

    @torch.no_grad()
    def _stock(self, rng: Generator) -> _Stock:
        device, config = device_of(self.module), self.model.config
        scene = augment_scene(self.paster.draw(rng), rng, 0.5)
        points = config.points_per_proposal * 3 // 2
        proposals, near = propose_with_points(
            self.model.bev, scene.scan(device), config, points, torch.rand(3, device=device)
        )
        targets = match_labels(proposals.boxes, scene)
        usable = targets.known & (near.counts > 0)
        usable[0] |= ~usable.any()  # an empty frame still gives the step something to run on
        return _Stock(*(column[usable] for column in (proposals.boxes, *near, *targets[:2])))

    def _losses(self, refiner: Refiner, stock: _Stock) -> dict[str, Tensor]:
        boxes, near, targets = _disturbed(stock, self.model.config.points_per_proposal)
        taught = None if self.teacher is None else _taught(self.teacher, view_of(boxes, near))
        if "adversarial_points" in self.paster.hardening:
            near = self._attacked(refiner, boxes, near, targets)
        view = view_of(boxes, near)
        estimate = self._estimate(refiner, view)
        wanted, faces_forward = correction_to(view, targets.boxes)
        quality = quality_of(apply_correction(view, estimate.correction), targets)
        matched = (targets.classes != BACKGROUND).float()
        classes = functional.cross_entropy(
            estimate.classes, targets.classes.relu(), reduction="none"
        )
        heading = functional.binary_cross_entropy_with_logits(
            estimate.forward, faces_forward.float(), matched
        )
        losses = {
            **box_losses(estimate.correction, estimate.log_spread, wanted, targets),
            "quality": 2 * functional.binary_cross_entropy_with_logits(estimate.quality, quality),
            "class": 0.3 * (classes * matched).mean(),
            "heading": 0.2 * heading,
        }
        if taught is not None:
            soft = functional.binary_cross_entropy_with_logits(
                estimate.quality, taught.quality.sigmoid()
            )
            gap = (estimate.correction - taught.correction).abs().sum(1) * matched
            losses["teacher"] = soft + gap.mean()
        return losses

    def _estimate(self, refiner: Refiner, view: View) -> Estimate:
        with half_precision(view.boxes.device):
            embedding = refiner.embed(view)
        learned = "noise_injection" in self.paster.hardening
        noise = refiner.noise if learned else refiner.noise.detach()
        return refiner.estimate(embedding, dropout_masks(torch.rand_like(embedding), noise))

    def _attacked(
        self, refiner: Refiner, boxes: Tensor, near: Neighbourhoods, targets: Targets
    ) -> Neighbourhoods:
        """One step on some of the boxes: objects are made to look less real, and the rest more."""
        count = max(len(boxes) // 4, 1)
        part = Neighbourhoods(near.xyz[:count], near.counts[:count])
        side = torch.where(targets.classes[:count] == BACKGROUND, -1.0, 1.0)

        def margin(xyz: Tensor, draw: int) -> Tensor:
            quality = self._estimate(
                refiner, view_of(boxes[:count], part._replace(xyz=xyz))
            ).quality
            return (quality * side).sum().reshape(1, 1)

        moved = descend(
            margin,
            Balls(part.xyz, _MAX_SHIFT_M * torch.rand(()).item()),
            part.xyz,
            1,
            (1.0, 1.0),
            0.0,
        )
        return near._replace(xyz=torch.cat([moved, near.xyz[count:]]))


@torch.no_grad()
def _taught(teacher: Model, view: View) -> Consensus:
    """What the teacher's whole ensemble makes of the points before any attack on them."""
    with half_precision(view.boxes.device):
        refiners = [r for r in teacher.refiners if isinstance(r, Refiner)]
        return consensus(
            [r.estimate(r.embed(view)[None], view.boxes.new_ones(1)) for r in refiners]
        )


def _disturbed(stock: _Stock, points: int) -> tuple[Tensor, Neighbourhoods, Targets]:
    """Stretch the object, hide part of it, thin it, and knock its proposal askew.

    The start is always the proposal, never the label: a box near the label would teach the
    refiner to trust its input where the points say little.
    """
    count = len(stock.boxes)

    def normal(*spread: float) -> Tensor:
        return torch.randn(count, len(spread), device=stock.xyz.device) * stock.xyz.new_tensor(
            spread
        )

    def uniform() -> Tensor:
        return torch.rand(count, 1, device=stock.xyz.device)

    stretch = 1 + normal(0.03, 0.02, 0.025)
    labels = torch.cat(
        [stock.labels[:, :3], stock.labels[:, 3:6] * stretch, stock.labels[:, 6:]], 1
    )
    xyz = from_box_frame(to_box_frame(stock.xyz, labels, torch) * stretch[:, None], labels, torch)

    range_m = labels[:, :2].norm(dim=1, keepdim=True) + 0.1
    sideways_m = (xyz[..., 1] * labels[:, :1] - xyz[..., 0] * labels[:, 1:2]) / range_m
    hidden = (sideways_m * normal(1).sign() > uniform() * labels[:, 4:5] / 2) & (uniform() < 0.15)
    lottery = torch.rand_like(sideways_m)
    spare = torch.arange(xyz.shape[1], device=xyz.device) >= stock.counts[:, None]
    dropped = spare | hidden | (lottery > 0.5 + 2 * uniform())
    order = (lottery + dropped).topk(points, largest=False).indices
    used = ~dropped.gather(1, order)
    xyz = xyz.gather(1, torch.where(used, order, order[:, :1])[..., None].expand(-1, -1, 3))

    jitter = normal(*_JITTER) * (0.3 + 1.4 * uniform())
    shift = jitter[:, None, :3] * (stock.boxes[:, None, 3:4] / 4).sqrt()
    centre = from_box_frame(shift, stock.boxes, torch)[:, 0]
    boxes = torch.cat(
        [centre, stock.boxes[:, 3:6] * jitter[:, 3:6].exp(), stock.boxes[:, 6:] + jitter[:, 6:]], 1
    )
    return (
        boxes,
        Neighbourhoods(xyz, used.sum(1).float()),
        Targets(labels, stock.classes, used[:, 0]),
    )
