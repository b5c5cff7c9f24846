"""What the cameras saw, and where the LiDAR's boxes and points fall in it."""

from typing import NamedTuple

import torch
from torch import Tensor

from steadysight.camera.image_net import ImageDetections, ImageMaps
from steadysight.lidar.levelling import level_boxes
from steadysight.scene.overlap import image_area
from steadysight.scene.projection import project_boxes


class Sight(NamedTuple):
    maps: ImageMaps
    detections: ImageDetections
    sensor_to_shares: Tensor  # (C, 3, 4) to shares of the image's width and height


class Outlines(NamedTuple):
    rectangles: Tensor  # (C, K, 4) shares of the image, cut to it
    shown: Tensor  # (C, K) share of each rectangle that is inside the image


def in_shares(sensor_to_image: Tensor, images: Tensor) -> Tensor:
    """Rescale (C, 3, 4) projections from the pixels of (C, H, W, 3) images to shares of them."""
    sizes = [torch.full((1,), size, device=images.device) for size in (*images.shape[2:0:-1], 1)]
    return sensor_to_image / torch.cat(sizes).float()[:, None]


def outlines_of(levelled_boxes: Tensor, plane: Tensor, sensor_to_shares: Tensor) -> Outlines:
    whole = project_boxes(level_boxes(levelled_boxes, -plane), sensor_to_shares[:, None], torch)
    rectangles = whole.clamp(0, 1)
    return Outlines(rectangles, image_area(rectangles) / (image_area(whole) + 1e-9))
