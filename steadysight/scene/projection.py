"""From 3D to pixels."""

from types import ModuleType

import numpy as np

from steadysight.scene.arrays import Array
from steadysight.scene.boxes import corners, transform_points

NEAR_M = 0.1


def project_points(xyz: Array, lidar_to_image: Array, xp: ModuleType = np) -> tuple[Array, Array]:
    """(..., P, 2) pixels and (..., P) depths. Points behind the lens land far off the picture."""
    projected = transform_points(xyz, lidar_to_image)
    depth_m = projected[..., 2:]
    return projected[..., :2] / xp.clip(depth_m, NEAR_M, None), depth_m[..., 0]


def project_boxes(boxes: Array, lidar_to_image: Array, xp: ModuleType = np) -> Array:
    """(..., 4) rectangles round the boxes, not cut to the picture; empty if behind the camera."""
    pixels, depth_m = project_points(corners(boxes, xp), lidar_to_image, xp)
    rectangles = xp.concatenate([xp.amin(pixels, -2), xp.amax(pixels, -2)], -1)
    return rectangles * (depth_m.mean(-1) > NEAR_M)[..., None]


def clip_to_image(rectangles: Array, size_hw: tuple[int, int]) -> Array:
    height, width = size_hw
    return np.clip(rectangles, 0, [width - 1, height - 1] * 2)
