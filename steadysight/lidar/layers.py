"""Building blocks of the two centre-heat-map networks, bird's-eye and camera."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from steadysight.scene.frame import MAX_GPU_POINTS


def conv_block(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1, relu: bool = True
) -> nn.Sequential:
    padding = (kernel - 1) // 2
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(True) if relu else nn.Identity())


def with_gradient_of(hard: Tensor, soft: Tensor) -> Tensor:
    """The value of a hard step, with the gradient of its smooth stand-in."""
    return hard.detach() + (soft - soft.detach())


def written(zeros: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """(M,) `zeros` with (N,) `values` at `index`.

    TensorRT refuses the faster of ONNX's two scatters where N can exceed M.
    """
    if int(zeros.shape[0]) >= MAX_GPU_POINTS:
        return zeros.scatter(0, index, values)
    return zeros.index_put((index,), values)


def doubled(features: Tensor) -> Tensor:
    larger: Tensor = functional.interpolate(features, scale_factor=2.0)
    return larger


class FineMap(nn.Module):
    """A map at twice its features' resolution, for the price of four times the channels."""

    def __init__(self, channels: int, outputs: int, start: float = 0.0) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, 4 * outputs, 1)
        assert self.conv.bias is not None
        nn.init.constant_(self.conv.bias, start)

    def forward(self, features: Tensor) -> Tensor:
        return functional.pixel_shuffle(self.conv(features), 2).float()


def pick(maps: Tensor, cells: Tensor) -> Tensor:
    """(B, C, H, W) at (B, K) flat cells, as (B, K, C)."""
    return maps.flatten(2).gather(2, cells[:, None].expand(-1, maps.shape[1], -1)).transpose(1, 2)


def find_peaks(
    heat: Tensor, count: int, favour: Tensor | float = 0.0
) -> tuple[Tensor, Tensor, Tensor]:
    """The strongest local maxima of a (B, classes, H, W) `FineMap` of logits.

    `favour`, (H, W), is added to the logits only to choose among peaks.
    Returns their logits (B, K, classes), very low in rows that are no peak, and their row and
    column (B, K) in the features, which have half the resolution.
    """
    best = reduce(
        torch.maximum, torch.split(heat, 1, 1)
    )  # many times faster than `amax` once exported
    height = best + (best - functional.max_pool2d(best, 3, 1, 1)).sign() * 100
    cells = (height + favour).flatten(1).topk(count).indices
    logits = torch.minimum(pick(heat, cells), pick(height, cells))
    rows = cells // heat.shape[3]
    return logits, rows // 2, (cells - rows * heat.shape[3]) // 2
