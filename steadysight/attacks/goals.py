"""What an attacker wants of a detector: as a margin to descend, and as a verdict on its output."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from steadysight.lidar.layers import with_gradient_of
from steadysight.scene.arrays import Array, Floats, Names
from steadysight.scene.overlap import footprint_intersection_m2, iou_3d, iou_image

_MIN_SHARED_FOOTPRINT = 0.25  # of the smaller box
_MIN_IMAGE_IOU = 0.4
_TOUCHING_M2 = 0.02
NOTHING = -20.0  # the strength of a box that is not there
_FALSE_BOXES = 8


class Candidates(NamedTuple):
    """What a detector might report. Boxes are (K, 7) in the scan's frame, or (K, 4) pixels."""

    boxes: Tensor
    strengths: Tensor  # (K, classes) logits, shifted to be positive where the box is reported
    caution: Tensor | float = 0.0  # to keep low as well; it guides the attack and decides nothing


@dataclass(frozen=True, eq=False)
class Findings:
    """What a detector did report. Boxes are as in `Candidates`."""

    boxes: Floats
    labels: Names
    scores: Floats  # may go below the detector's cut
    others: Floats = field(default_factory=lambda: np.zeros((0, 7)))  # obstacles, rejected boxes
    healthy: bool = True
    spreads_m: Floats | None = None  # the reported uncertainty of each centre


class Verdict(NamedTuple):
    success: bool
    silent: bool  # nothing at all is reported there: no box of any class, and no obstacle
    flagged: bool  # the detector says that a sensor is unhealthy
    iou: float  # of the best box of the goal's class


@dataclass(frozen=True, eq=False)
class Goal:
    """That a `label` at one place is reported, or is not. With no label, any class counts."""

    appear: bool
    label: str | None
    box: Floats  # (7,)
    rectangle: Floats  # (4,) pixels, for a detector that works in the image

    @property
    def range_m(self) -> float:
        return float(np.hypot(*self.box[:2]))

    def place(self, like: Array) -> Floats:
        return self.box if like.shape[-1] == 7 else self.rectangle

    def margins(self, found: Candidates, classes: tuple[str, ...], askew: float = 0.0) -> Tensor:
        """`askew` is the worth, in logits, of pushing a box that stays off its object."""
        strengths, place = class_strengths(found, classes, self.label), self.place(found.boxes)
        there = torch.from_numpy(is_at(found.boxes.detach().numpy(), place))
        fit = overlap(found.boxes, found.boxes.new_tensor(place))
        if self.appear:
            # A box in the wrong place is no win, but is still the best thing to work on.
            astray = NOTHING * (1 - fit) * ~there
            best = strongest(with_gradient_of(strengths, strengths + 3 * fit) + astray)
            others = [name.lower() != str(self.label).lower() for name in classes]
            rival = strongest(found.strengths[there][:, others].flatten())  # it would suppress ours
            margin = rival.relu() - best
        else:
            margin = strongest(torch.where(there, strengths + askew * (fit - 0.6).relu(), NOTHING))
        return with_gradient_of(margin, margin + found.caution).reshape(1, 1)

    def judge(self, findings: Findings, cut: float) -> Verdict:
        place, reported = self.place(findings.boxes), findings.scores >= cut
        there = is_at(findings.boxes, place) & reported
        named = np.char.lower(findings.labels) == str(self.label).lower()
        wanted = there & (named | (self.label is None))
        touched = footprint_intersection_m2(self.box, findings.others) > _TOUCHING_M2
        return Verdict(
            bool(wanted.any()) == self.appear,
            not (there.any() or touched.any()),
            not findings.healthy,
            round(float(overlap(findings.boxes[wanted], place).max(initial=0)), 3),
        )


def is_at(boxes: Floats, place: Floats) -> Array:
    """Loose on purpose: a box that is merely askew has not been hidden."""
    if boxes.shape[-1] == 4:
        return iou_image(boxes, place) > _MIN_IMAGE_IOU
    smaller_m2 = np.minimum(boxes[..., 3] * boxes[..., 4], place[..., 3] * place[..., 4])
    return footprint_intersection_m2(place, boxes) > _MIN_SHARED_FOOTPRINT * smaller_m2


def overlap(boxes: Array, others: Array) -> Array:
    iou = iou_3d if boxes.shape[-1] == 7 else iou_image
    return iou(boxes, others, torch if isinstance(boxes, Tensor) else np)


def class_strengths(found: Candidates, classes: tuple[str, ...], label: str | None) -> Tensor:
    wanted = [label is None or name.lower() == label.lower() for name in classes]
    return functional.pad(found.strengths[:, wanted], (0, 1), value=4 * NOTHING).amax(1)


def strongest(strengths: Tensor) -> Tensor:
    """The largest along the last axis; the gradient also reaches those that would succeed it."""
    strengths = functional.pad(strengths, (0, 1), value=4 * NOTHING)
    return with_gradient_of(strengths.amax(-1), strengths.logsumexp(-1))


def havoc(found: Candidates, classes: tuple[str, ...], truth: list[Goal]) -> Tensor:
    """Lower as average precision falls: true boxes weak and askew, and false ones strong."""
    places = np.array([goal.place(found.boxes) for goal in truth], np.float32)
    strengths = torch.stack([class_strengths(found, classes, goal.label) for goal in truth])
    there = torch.from_numpy(is_at(found.boxes.detach().numpy(), places[:, None]))
    true = strongest(torch.where(there, strengths, NOTHING))
    false = torch.where(there.any(0), NOTHING, strengths[0])
    false = false.topk(min(_FALSE_BOXES, len(false))).values
    loss = functional.softplus(true + 3).sum() + 0.5 * functional.softplus(3 - false).sum()
    if len(found.boxes):
        best = found.boxes[torch.where(there, strengths, NOTHING).argmax(1)]
        loss = loss + 20 * (overlap(best, torch.from_numpy(places)) * true.detach().sigmoid()).sum()
    return (loss + found.caution).reshape(1, 1)
