"""Changes that spoil a crafted perturbation and spare the scene. Images are (C, 3, H, W), 0-255."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from steadysight.defences.switches import Defences
from steadysight.lidar.layers import with_gradient_of

_LEVELS_STEP = 8.0  # five bits
_BLOCK = 8
_PATCH_BLOCK = 16
_PATCH_ROUGHNESS = (32.0, 44.0)  # mean step between pixels at which a region starts and ends fading
_MAX_SHRINK = 0.1
_YCBCR = [[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]]
_RGB = np.linalg.inv(_YCBCR).tolist()


class Warp(NamedTuple):
    """A place, as shares of the picture's width and height, moves to place * scale + offset."""

    scale: Tensor  # (2,)
    offset: Tensor  # (2,)

    def undone(self) -> "Warp":
        return Warp(1 / self.scale, -self.offset / self.scale)

    def moved(self, rectangles: Tensor) -> Tensor:
        return rectangles * self.scale.repeat(2) + self.offset.repeat(2)


def rounded(values: Tensor) -> Tensor:
    """Gradients pass straight through, so that an attack can see past the step."""
    return with_gradient_of(values.round(), values) if values.requires_grad else values.round()


def squeeze(rgb: Tensor) -> Tensor:
    """Fewer bits, then a light blur (feature squeezing: Xu et al., 2018)."""
    taps = rgb.new_tensor([0.15, 0.7, 0.15])
    kernel = (taps[:, None] * taps * _LEVELS_STEP).expand(3, 1, 3, 3)
    return functional.conv2d(rounded(rgb / _LEVELS_STEP), kernel, padding=1, groups=3)


def compress(rgb: Tensor) -> Tensor:
    """JPEG's lossy part: 8x8 cosine transforms of luma and chroma, coarsely rounded."""
    steps = torch.arange(_BLOCK, dtype=rgb.dtype, device=rgb.device)
    cosines = ((steps + 0.5) * steps[:, None] * math.pi / _BLOCK).cos()
    cosines = cosines / (cosines * cosines).sum(1, keepdim=True).sqrt()
    basis = (cosines[:, None, :, None] * cosines[None, :, None, :]).reshape(64, 1, 64)
    coarseness = (8 + 5 * (steps[:, None] + steps)).reshape(64, 1, 1, 1) * rgb.new_tensor(
        [1, 1.5, 1.5]
    )[:, None, None]
    forward = basis[:, None] * rgb.new_tensor(_YCBCR)[None, :, :, None] / coarseness
    backward = basis[:, None] * rgb.new_tensor(_RGB).T[None, :, :, None] * coarseness
    levels = rounded(functional.conv2d(rgb, forward.reshape(192, 3, _BLOCK, _BLOCK), stride=_BLOCK))
    blocks = functional.conv2d(levels, backward.reshape(192, 192).T[..., None, None])
    return functional.pixel_shuffle(blocks, _BLOCK).clamp(0, 255)


def suppress_patches(rgb: Tensor) -> Tensor:
    """Fade regions far rougher than nature's to their mean (after Naseer et al., 2019)."""
    steps = rgb.new_tensor([[[1, -1], [0, 0]], [[1, 0], [-1, 0]]])[:, None].repeat(3, 1, 1, 1)
    roughness = functional.conv2d(rgb, steps, stride=2, groups=3).abs().mean(1, keepdim=True)
    roughness = functional.avg_pool2d(roughness, _PATCH_BLOCK // 4)
    roughness = functional.max_pool2d(functional.avg_pool2d(roughness, 3, 1, 1), 3, 1, 1)
    low, high = _PATCH_ROUGHNESS
    fade = ((roughness - low) / (high - low)).clamp(0, 1)
    fade = functional.interpolate(fade, scale_factor=_PATCH_BLOCK / 2)
    faded: Tensor = rgb + fade * (rgb.mean((2, 3), keepdim=True) - rgb)
    return faded


def resample(images: Tensor, warp: Warp) -> Tensor:
    """Move (C, channels, H, W) by `warp`, to the nearest pixel; edges repeat into the padding."""
    for axis in (1, 0):
        size = images.shape[2]
        places = (torch.arange(size, dtype=torch.float32, device=images.device) + 0.5) / size
        sources = (places - warp.offset[axis]) / warp.scale[axis] * size
        # Runtimes copy whole rows quickly and single columns slowly, hence the transposes.
        images = images.index_select(2, sources.clamp(0, size - 1).long()).transpose(2, 3)
    return images


def purify_image(rgb: Tensor, noise: Tensor, defences: Defences) -> tuple[Tensor, Warp]:
    """`noise` is (4,) from 0 to 1; it picks the random resize and pad (Xie et al., 2018)."""
    warp = Warp(rgb.new_ones(2), rgb.new_zeros(2))
    if defences.patch_suppression:
        rgb = suppress_patches(rgb)
    if defences.resize_pad:
        shrink = noise[:2] * _MAX_SHRINK
        warp = Warp(1 - shrink, shrink * noise[2:])
        rgb = resample(rgb, warp)
    if defences.jpeg:
        rgb = compress(rgb)
    if defences.squeezing:
        rgb = squeeze(rgb)
    return rgb, warp
