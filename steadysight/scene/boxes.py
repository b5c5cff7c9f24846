"""Geometry of boxes: (..., 7) as x y z l w h yaw, about the centre, yaw anticlockwise from x."""

import math
from itertools import product
from types import ModuleType

import numpy as np

from steadysight.scene.arrays import Array

CORNER_SIGNS = [list(signs) for signs in product((0.5, -0.5), repeat=3)]
EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]


def wrap_angle(angle_rad: Array, period: float = 2 * math.pi, xp: ModuleType = np) -> Array:
    return angle_rad - period * xp.floor(angle_rad / period + 0.5)


def turn(xyz: Array, yaw: Array, xp: ModuleType = np) -> Array:
    """Turn (..., 3) vectors anticlockwise about z."""
    cos, sin = xp.cos(yaw), xp.sin(yaw)
    x, y = cos * xyz[..., 0] - sin * xyz[..., 1], sin * xyz[..., 0] + cos * xyz[..., 1]
    return xp.stack([x, y, xp.broadcast_to(xyz[..., 2], x.shape)], -1)


def to_box_frame(xyz: Array, boxes: Array, xp: ModuleType = np) -> Array:
    """(..., P, 3) points as seen from the centre of (..., 7) boxes, x along their length."""
    return turn(xyz - boxes[..., None, :3], -boxes[..., None, 6], xp)


def from_box_frame(xyz: Array, boxes: Array, xp: ModuleType = np) -> Array:
    return turn(xyz, boxes[..., None, 6], xp) + boxes[..., None, :3]


def points_inside(xyz: Array, boxes: Array, margin_m: float = 0.0, xp: ModuleType = np) -> Array:
    """(..., P): which points lie in each box."""
    half_m = boxes[..., None, 3:6] / 2 + margin_m
    within = abs(to_box_frame(xyz, boxes, xp)) <= half_m
    return within[..., 0] & within[..., 1] & within[..., 2]


def count_inside(points: Array, boxes: Array) -> Array:
    """(K,) for a whole scan, of which each box looks only at its own strip."""
    xyz = points[np.argsort(points[:, 0]), :3]
    reach_m = np.hypot(boxes[:, 3], boxes[:, 4]) / 2
    strips = np.searchsorted(xyz[:, 0], [boxes[:, 0] - reach_m, boxes[:, 0] + reach_m]).T
    counts = [points_inside(xyz[a:b], box).sum() for box, (a, b) in zip(boxes, strips, strict=True)]
    return np.array(counts, int)


def is_vehicle(boxes: Array) -> Array:
    """By footprint and not by name, so that it holds for users' own classes."""
    return boxes[..., 3] * boxes[..., 4] > 2.5


def corners(boxes: Array, xp: ModuleType = np) -> Array:
    """(..., 8, 3), in the order that `EDGES` joins."""
    signs = np.array(CORNER_SIGNS) if xp is np else boxes.new_tensor(CORNER_SIGNS)
    return from_box_frame(signs * boxes[..., None, 3:6], boxes, xp)


def transform_points(xyz: Array, matrix: Array) -> Array:
    """Apply the first three rows of (..., 3 or 4, 4) matrices to (..., P, 3) points."""
    # Not a matrix product: GPUs run those at 10 bits by default, which is 3 cm at 70 m.
    moved = matrix[..., None, :3, 3]
    for axis in range(3):
        moved = moved + xyz[..., axis : axis + 1] * matrix[..., None, :3, axis]
    return moved


def transform_boxes(boxes: Array, matrix: Array, xp: ModuleType = np) -> Array:
    """Move (..., K, 7) boxes by one rigid transform. They stay upright in the new frame."""
    cos, sin = xp.cos(boxes[..., 6:]), xp.sin(boxes[..., 6:])
    yaw = xp.arctan2(
        matrix[1, 0] * cos + matrix[1, 1] * sin, matrix[0, 0] * cos + matrix[0, 1] * sin
    )
    return xp.concatenate([transform_points(boxes[..., :3], matrix), boxes[..., 3:6], yaw], -1)
