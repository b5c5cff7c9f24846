"""Fitting the vote's few numbers on drives that no network has trained on."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from steadysight.defences.voting import Opinions
from steadysight.fusion.model import Model
from steadysight.fusion.suppression import clashes, survivors
from steadysight.lidar.refiner import apply_correction, correction_to
from steadysight.metrics.uncertainty import interval_half_width
from steadysight.scene.boxes import is_vehicle
from steadysight.training.box_targets import overlap_with, quality_of
from steadysight.training.fusion_stage import observe
from steadysight.training.scenes import Scenes

_MAX_FRAMES = 400
_MIN_MATCHES = 20
_COVERAGE = 0.9


def calibrate(model: Model, held_out: Scenes) -> None:
    """First the weights that rank boxes best, then the map to probability, then the spread."""
    vote = model.vote
    frames = torch.randperm(len(held_out.samples))[:_MAX_FRAMES].tolist()
    rows = [
        _rows(model, held_out, i, side)
        for i in tqdm(frames, "calibration", disable=None)
        for side in (False, True)
    ]
    evidence, variance, quality, there, wanted, *rest = (
        torch.cat(c) for c in zip(*rows, strict=True)
    )
    shift, correction, log_spread = (part.transpose(0, 1) for part in rest[:3])
    opinions = Opinions(shift, correction, log_spread, rest[3])
    if there.sum() < _MIN_MATCHES:
        tqdm.write(
            "too few held-out objects were found to calibrate on; the calibration stays as it was"
        )
        return

    def loss_against(target: Tensor) -> Tensor:
        logits = vote(evidence, variance, opinions, True).logits
        # Every member and the joint vote, since one calibration serves them all.
        mean = functional.binary_cross_entropy_with_logits(logits, target.expand(4, -1))
        return mean * len(target) / 2  # each object is there twice, once mirrored

    _fit(
        [vote.evidence_weights, vote.camera_weights, vote.platt],
        [6.0, 6.0, quality.new_tensor([0.5, 0.5, 3.0])],
        lambda: loss_against(quality),
    )
    vote.camera_weights.clamp_(min=0)
    _fit([vote.platt], [quality.new_tensor([0.2, 0.2, 3.0])], lambda: loss_against(there))

    ballot = vote(evidence, variance, opinions, True)
    surprise = ((wanted - ballot.corrections[3]).abs() / ballot.variance.sqrt())[there > 0]
    vote.spread_scale.mul_(surprise.quantile(_COVERAGE, dim=0) / interval_half_width(_COVERAGE))


@torch.no_grad()
def _rows(model: Model, scenes: Scenes, index: int, mirrored: bool) -> list[Tensor]:
    _, lidar, clues, targets = observe(model, scenes, index, mirrored)
    opinions = model.fusion(clues)
    ballot = model.vote(lidar.evidence, lidar.variance, opinions, True)
    boxes = apply_correction(lidar.view, ballot.corrections[3])
    kept = survivors(ballot.logits[3].sigmoid() * lidar.valid, clashes(boxes)) * lidar.valid
    right_class = lidar.labels == targets.classes
    there = (overlap_with(boxes, targets) >= 0.25 + 0.25 * is_vehicle(targets.boxes)) & right_class
    columns = [
        lidar.evidence,
        lidar.variance,
        quality_of(boxes, targets) * right_class,
        there.float(),
        correction_to(lidar.view, targets.boxes)[0],
        *(part.transpose(0, 1) for part in opinions[:3]),
        opinions.present,
    ]
    return [column[targets.known & (kept > 0)] for column in columns]


def _fit(values: list[Tensor], pulls: list[float | Tensor], loss: Callable[[], Tensor]) -> None:
    """Minimise `loss`, with each value pulled towards its start, because the objects are few."""
    starts = [value.clone() for value in values]
    optimiser = torch.optim.Adam([value.requires_grad_() for value in values], lr=0.03)
    for _ in range(400):
        optimiser.zero_grad()
        drift = [(p * (v - s) ** 2).sum() for p, v, s in zip(pulls, values, starts, strict=True)]
        torch.autograd.backward(loss() + sum(drift))
        optimiser.step()
    for value in values:
        value.requires_grad_(False)
