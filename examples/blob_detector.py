"""A toy detector, to show what `steadysight audit --detector` needs: a car is a car-high blob.

cd examples && steadysight audit kitti --split val --out audit --detector blob_detector:detect
"""

import torch
from torch import Tensor

from steadysight import Calibration, Frame

_ROAD_Z_M = -1.73
_PLACES = torch.cartesian_prod(torch.arange(4.0, 44, 2), torch.arange(-10.0, 11, 2))


def score(points: Tensor, image: Tensor | None, calibration: Calibration) -> tuple[Tensor, Tensor]:
    """Optional. (K, 7) boxes and (K, classes) logits, before any cut, with their gradients."""
    height_m = points[:, 2] - _ROAD_Z_M
    solid = points[(height_m > 0.2) & (height_m < 2.0)]
    weights = (-(solid[:, :2] - _PLACES[:, None]).square().sum(2) / 2).exp()
    weights = weights * (-((solid[:, 2] - _ROAD_Z_M - 0.9) ** 2) * 4).exp()
    mass = weights.sum(1, keepdim=True) + 1e-6
    rest = torch.tensor([_ROAD_Z_M + 0.75, 3.9, 1.65, 1.5, 0.0]).expand(len(_PLACES), 5)
    return torch.cat([weights @ solid[:, :2] / mass, rest], 1), 2 * (mass / 15).log()


def detect(frame: Frame) -> dict[str, object]:
    boxes, logits = score(torch.tensor(frame.points), None, frame.calibration)
    scores = logits[:, 0].sigmoid()
    kept = scores > 0.01
    return {
        "boxes": boxes[kept].numpy(),
        "labels": ["Car"] * int(kept.sum()),
        "scores": scores[kept].numpy(),
    }


detect.classes = ("Car",)
detect.score = score
