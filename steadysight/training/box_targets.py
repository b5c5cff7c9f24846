"""Which label a box should become, how good it is, and the loss for both."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from steadysight.scene.boxes import is_vehicle, points_inside
from steadysight.scene.overlap import iou_3d, iou_bev
from steadysight.training.scenes import BACKGROUND, Scene

_MIN_MATCH_IOU = 0.15


class Targets(NamedTuple):
    boxes: Tensor  # (K, 7) the box itself where there is no label
    classes: Tensor  # (K,) BACKGROUND where there is no label
    known: Tensor  # (K,) false for an unmatched box in a region that was not labelled


def match_labels(boxes: Tensor, scene: Scene) -> Targets:
    ours = boxes.detach().cpu().numpy()
    real = scene.classes != BACKGROUND
    # The spare label, which overlaps nothing, serves a frame that has none.
    labels = np.vstack([scene.boxes[real], [[1e3, 0, 0, 1, 1, 1, 0]]]).astype(np.float32)
    overlaps = iou_bev(ours[:, None], labels[None])
    best, matched = overlaps.argmax(1), overlaps.max(1) > _MIN_MATCH_IOU
    classes = np.where(matched, np.append(scene.classes[real], BACKGROUND)[best], BACKGROUND)
    known = matched | ~points_inside(scene.xyz[scene.unlabelled], ours).any(1)
    targets = np.where(matched[:, None], labels[best], ours)
    return Targets(
        *(torch.from_numpy(array).to(boxes.device) for array in (targets, classes, known))
    )


def overlap_with(boxes: Tensor, targets: Targets) -> Tensor:
    overlap: Tensor = iou_3d(boxes.detach(), targets.boxes, torch) * (targets.classes != BACKGROUND)
    return overlap


def quality_of(boxes: Tensor, targets: Targets) -> Tensor:
    """From 0 to 1 over the IoUs that scores are judged at, which are lower for small objects."""
    least: Tensor = 0.1 + 0.25 * is_vehicle(targets.boxes)
    return ((overlap_with(boxes, targets) - least) / 0.55).clamp(0, 1)


def box_losses(
    correction: Tensor, log_spread: Tensor, wanted: Tensor, targets: Targets
) -> dict[str, Tensor]:
    """An error weighed by its cost in IoU, and a Laplace likelihood that trains only the spread."""
    matched = (targets.classes != BACKGROUND).float()[:, None]
    count = matched.sum().clamp(min=1)
    error = correction - wanted
    turn_weight = (
        0.2 + 0.8 * is_vehicle(targets.boxes)[:, None]
    )  # which way a person faces is vague
    weights = torch.cat(
        [1.5 / targets.boxes[:, 3:6].clamp(min=1.2), torch.ones_like(error[:, 3:6]), turn_weight], 1
    )
    fit = functional.smooth_l1_loss(
        error * weights, torch.zeros_like(error), reduction="none", beta=0.02
    )
    likelihood = error.detach().abs() * (-log_spread).exp() + log_spread
    return {
        "box": 4 * (fit * matched).sum() / count,
        "spread": 0.05 * (likelihood * matched).sum() / count,
    }
