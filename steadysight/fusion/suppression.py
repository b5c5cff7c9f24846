"""Non-maximum suppression with no loop and no special operator."""

import torch
from torch import Tensor

from steadysight.scene.overlap import footprint_intersection_m2

_MAX_SHARED_FOOTPRINT = 0.25  # of the smaller box: real objects do not stand in one another
_PASSES = 3  # greedy suppression, exactly, for chains of up to four boxes


def clashes(boxes: Tensor) -> Tensor:
    area_m2 = boxes[:, 3] * boxes[:, 4]
    shared_m2: Tensor = footprint_intersection_m2(boxes[:, None], boxes[None], torch)
    return shared_m2 > _MAX_SHARED_FOOTPRINT * torch.minimum(area_m2[:, None], area_m2)


def survivors(scores: Tensor, clash: Tensor) -> Tensor:
    """1 for each of (..., K) scores that no better survivor clashes with; clash is (..., K, K)."""
    order = torch.arange(scores.shape[-1], dtype=scores.dtype, device=scores.device)
    lead = scores[..., :, None] - scores[..., None, :]
    beats = ((lead > 0) | ((lead == 0) & (order[:, None] < order))).float() * clash.float()
    alive = torch.ones_like(scores)
    for _ in range(_PASSES):
        alive = 1 - (beats * alive[..., None]).amax(-2)
    return alive
