"""2D detection and segmentation from one small network."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from steadysight.camera.backbone import CHANNELS, Backbone
from steadysight.lidar.layers import FineMap, conv_block, doubled, find_peaks, pick
from steadysight.scene.segments import SEGMENT_CLASSES

STRIDE = 8
FEATURES = 48
_IMAGENET_MEAN, _IMAGENET_STD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


class ImageMaps(NamedTuple):
    features: Tensor  # (B, FEATURES, H/8, W/8)
    heat: Tensor  # (B, classes, H/4, W/4) logits of an object's centre
    codes: Tensor  # (B, 4, H/8, W/8) see `decode_rectangles`
    segments: Tensor  # (B, segment classes, H/4, W/4) logits


class ImageDetections(NamedTuple):
    rectangles: Tensor  # (B, M, 4) left, top, right, bottom, as shares of the image
    logits: Tensor  # (B, M, classes)


class ImageNet(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.backbone = Backbone()
        fine, middle, coarse = CHANNELS
        self.from_coarse = conv_block(coarse, middle, 1, relu=False)
        self.middle_up = nn.Sequential(conv_block(middle, fine), conv_block(fine, fine, 1))
        self.fine_up = nn.Sequential(conv_block(fine, FEATURES), conv_block(FEATURES, FEATURES))
        self.heat = FineMap(FEATURES, classes, start=-4.0)
        self.codes = nn.Conv2d(FEATURES, 4, 1)
        self.segments = FineMap(FEATURES, len(SEGMENT_CLASSES))

    def forward(self, rgb: Tensor) -> ImageMaps:
        """rgb: (B, 3, H, W) from 0 to 255, with sides that are multiples of 32."""
        mean, std = (rgb.new_tensor(v)[:, None, None] for v in (_IMAGENET_MEAN, _IMAGENET_STD))
        fine, middle, coarse = self.backbone((rgb - mean) / std)
        middle = self.middle_up(middle + doubled(self.from_coarse(coarse)))
        features = self.fine_up(fine + doubled(middle))
        codes = self.codes(features).float()
        return ImageMaps(features, self.heat(features), codes, self.segments(features))


def resize(images: Tensor, size_hw: tuple[int, int]) -> Tensor:
    """(C, H, W, 3) pixels to the network's (C, 3, h, w)."""
    planes = images.float().permute(0, 3, 1, 2)
    resized: Tensor = functional.interpolate(planes, size_hw, mode="bilinear")
    return resized


def decode_rectangles(codes: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """(..., 4) codes, an offset from the cell and a log size, to rectangles in network pixels."""
    size = codes[..., 2:].clamp(-3, 4).exp() * (3 * STRIDE)
    centre = (torch.stack([columns, rows], -1).float() + 0.5) * STRIDE + codes[..., :2] * size / 2
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def detect(maps: ImageMaps, count: int) -> ImageDetections:
    logits, rows, columns = find_peaks(maps.heat, count)
    height, width = maps.codes.shape[2:]
    rectangles = decode_rectangles(pick(maps.codes, rows * width + columns), rows, columns)
    shares = rectangles / rectangles.new_tensor([width * STRIDE, height * STRIDE] * 2)
    return ImageDetections(shares.clamp(0, 1), logits)
