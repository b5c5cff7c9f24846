"""Exact overlap of boxes, with no branches, so that it also runs inside the graph.

Arguments broadcast: pass `a[:, None]` and `b[None]` for every pair.
"""

from types import ModuleType

import numpy as np

from steadysight.scene.arrays import Array
from steadysight.scene.boxes import corners, to_box_frame

TINY = 1e-9


def footprint_intersection_m2(a: Array, b: Array, xp: ModuleType = np) -> Array:
    """By Green's theorem: integrate b's outline, clamped to a's rectangle, in a's frame."""
    outline = to_box_frame(corners(b, xp)[..., [0, 2, 6, 4, 0], :], a, xp)
    x, y = outline[..., 0], outline[..., 1]
    half_l, half_w = a[..., 3:4] / 2, a[..., 4:5] / 2

    def clamp(value: Array, half: Array) -> Array:
        return xp.minimum(xp.maximum(value, -half), half)

    def ratio(top: Array, bottom: Array) -> Array:
        return xp.clip(top / xp.where(abs(bottom) < TINY, bottom * 0 + TINY, bottom), 0.0, 1.0)

    x_from, x_to = clamp(x[..., :-1], half_l), clamp(x[..., 1:], half_l)
    run, rise = x[..., 1:] - x[..., :-1], y[..., 1:] - y[..., :-1]
    y_from = y[..., :-1] + rise * ratio(x_from - x[..., :-1], run)
    y_to = y[..., :-1] + rise * ratio(x_to - x[..., :-1], run)
    # Clamped, an edge is flat, then sloped, then flat again.
    first, last = clamp(y_from, half_w), clamp(y_to, half_w)
    middle = (ratio(first - y_from, y_to - y_from) + ratio(last - y_from, y_to - y_from)) / 2
    return abs(((x_to - x_from) * (first * middle + last * (1 - middle))).sum(-1))


def iou_bev(a: Array, b: Array, xp: ModuleType = np) -> Array:
    shared = footprint_intersection_m2(a, b, xp)
    return shared / (a[..., 3] * a[..., 4] + b[..., 3] * b[..., 4] - shared + TINY)


def iou_3d(a: Array, b: Array, xp: ModuleType = np) -> Array:
    top = xp.minimum(a[..., 2] + a[..., 5] / 2, b[..., 2] + b[..., 5] / 2)
    bottom = xp.maximum(a[..., 2] - a[..., 5] / 2, b[..., 2] - b[..., 5] / 2)
    shared = footprint_intersection_m2(a, b, xp) * xp.clip(top - bottom, 0.0, None)
    return shared / (a[..., 3:6].prod(-1) + b[..., 3:6].prod(-1) - shared + TINY)


def image_area(boxes: Array) -> Array:
    """Image boxes are (..., 4): left, top, right, bottom."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def image_intersection(a: Array, b: Array, xp: ModuleType = np) -> Array:
    extent = xp.minimum(a[..., 2:], b[..., 2:]) - xp.maximum(a[..., :2], b[..., :2])
    extent = xp.clip(extent, 0.0, None)
    return extent[..., 0] * extent[..., 1]


def iou_image(a: Array, b: Array, xp: ModuleType = np) -> Array:
    shared = image_intersection(a, b, xp)
    return shared / (image_area(a) + image_area(b) - shared + TINY)
