"""The flow that LiDAR depth and the vehicle's motion imply, and an alarm when images disagree."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from steadysight.data.sample import Sample
from steadysight.scene.arrays import Floats, Ints, Pixels
from steadysight.scene.boxes import transform_points
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame
from steadysight.scene.projection import project_boxes, project_points

_MIN_DEPTH_M, _SLACK_M, _CELL = 3.0, 0.2, 8
_SLACK_PX, _SLACK_SHARE = 2.0, 0.25  # of disagreement that calibration and timing explain
_SLACK_LEVELS = 25
_WINDOW, _MIN_CELLS, THRESHOLD = 7, 21, 0.9
_USUAL_M, _NOISE_LEVELS, _STUCK_WINDOW, STUCK_THRESHOLD = 30.0, 4.0, 6, 11.0


class Expected(NamedTuple):
    pixels: Ints  # (N, 2) column and row
    flow: Floats  # (N, 2)
    warp: Floats  # (3, 3) takes a pixel to the next frame, if what it shows is 30 m away


def _in_view(
    xyz: Floats, to_image: Floats, size_wh: tuple[int, ...]
) -> tuple[Floats, Floats, Ints]:
    """Pixels, depths, and cells of the image; the cell is -1 outside it."""
    pixels, depth_m = project_points(xyz, to_image)
    shown = (depth_m > _MIN_DEPTH_M) & ((pixels >= 0) & (pixels < size_wh)).all(1)
    return pixels, depth_m, np.where(shown, (pixels // _CELL).astype(int) @ (1, size_wh[0]), -1)


def _depth_span(cells: Ints, depth_m: Floats, asked: Ints) -> tuple[Floats, Floats]:
    """The least and the most depth in each of the `asked` cells."""
    ends = np.full((2, max(cells.max(initial=0), asked.max(initial=0)) + 2), np.inf)
    np.minimum.at(ends[0], cells, depth_m)
    np.minimum.at(ends[1], cells, -depth_m)
    return ends[0, asked], -ends[1, asked]


def expected_flow(
    frame: Frame, next_points: Floats, next_from_now: Floats, moving: Floats
) -> Expected:
    """At the returns that stay in the picture, and that the next scan finds to have stood still.

    Those within the outlines of the `moving` boxes are left out too.
    """
    if frame.image is None or frame.calibration is None:
        raise InputError("the flow that a scan implies needs an image and a calibration")
    view = (frame.calibration.lidar_to_image, frame.image.shape[1::-1])
    xyz, later = (each[np.isfinite(each[:, :3]).all(1), :3] for each in (frame.points, next_points))
    now, depth_m, cells = _in_view(xyz, *view)
    then, foreseen_m, next_cells = _in_view(transform_points(xyz, next_from_now), *view)
    _, later_m, later_cells = _in_view(later, *view)
    least_m, most_m = _depth_span(later_cells, later_m, next_cells)
    kept = (
        (cells >= 0)
        & (next_cells >= 0)
        & (foreseen_m > least_m - _SLACK_M)
        & (foreseen_m < most_m + _SLACK_M)
    )
    # At an edge or a fence, the camera may see another of a cell's depths than the LiDAR does.
    nearest_m, farthest_m = _depth_span(cells, depth_m, cells)
    kept &= farthest_m < 1.25 * nearest_m
    for rectangle in project_boxes(moving + np.array([0, 0, 0, 0.6, 0.6, 0.4, 0]), view[0]):
        kept &= ~((now > rectangle[:2]) & (now < rectangle[2:])).all(1)
    return Expected(now[kept].astype(int), (then - now)[kept], _warp(view[0], next_from_now))


def _warp(to_image: Floats, next_from_now: Floats) -> Floats:
    """The homography of the plane at that depth."""
    moved = to_image @ next_from_now @ np.linalg.inv(np.vstack([to_image, [0, 0, 0, 1]]))
    warp: Floats = moved[:, :3] + np.outer(moved[:, 3], [0, 0, 1 / _USUAL_M])
    return warp


def disagreement(flow: Floats, expected: Expected, first: Pixels, second: Pixels) -> float:
    """From 0 to 1: the most that any 56-pixel square of an (H, W, 2) flow is at odds with the scan.

    On bare road and sky any flow fits, so a point counts only where the images deny the scan's.
    """
    columns, rows = expected.pixels.T
    error = np.linalg.norm(flow[rows, columns] - expected.flow, axis=1)
    wrong = error > _SLACK_PX + _SLACK_SHARE * np.linalg.norm(expected.flow, axis=1)
    ends = (expected.pixels + expected.flow).astype(int).clip(0, np.subtract(flow.shape[1::-1], 1))
    change = first[rows, columns].astype(int) - second[ends[:, 1], ends[:, 0]]
    wrong &= np.abs(change).max(1) > _SLACK_LEVELS
    counts = np.zeros((2, flow.shape[0] // _CELL + _WINDOW, flow.shape[1] // _CELL + _WINDOW))
    np.add.at(counts, (wrong.astype(int), rows // _CELL, columns // _CELL), 1)
    cells = np.stack([counts[1] > counts[0], counts.sum(0) > 0])
    odd, known = sliding_window_view(cells, (_WINDOW, _WINDOW), (1, 2)).sum((3, 4))
    return float((odd / np.maximum(known, _MIN_CELLS)).max())


def stuck(expected: Expected, first: Pixels, second: Pixels) -> float:
    """How many times better some 48-pixel square fits standing still than moving with the world.

    This needs no depth, so it also covers what is above the LiDAR's beams, and boxed objects.
    """
    ours, theirs = (Image.fromarray(each).convert("L").convert("F") for each in (first, second))
    warp = (expected.warp / expected.warp[2, 2]).flatten()[:8].tolist()
    back = theirs.transform(
        ours.size, Image.Transform.PERSPECTIVE, warp, Image.Resampling.BILINEAR, fillcolor=np.nan
    )
    if_still, if_moved = (np.abs(np.asarray(ours) - np.asarray(each)) for each in (theirs, back))
    cells = [np.asarray(Image.fromarray(each).reduce(_CELL)) for each in (if_still, if_moved)]
    padded = np.pad(cells, ((0, 0), (0, _STUCK_WINDOW), (0, _STUCK_WINDOW)), constant_values=np.nan)
    still, moved = sliding_window_view(padded, (_STUCK_WINDOW,) * 2, (1, 2)).mean((3, 4))
    return float(np.nan_to_num(moved / (still + _NOISE_LEVELS)).max())


def raises_alarm(flow: Floats, expected: Expected, first: Pixels, second: Pixels) -> bool:
    return (
        stuck(expected, first, second) > STUCK_THRESHOLD
        or disagreement(flow, expected, first, second) > THRESHOLD
    )


def consecutive(samples: Sequence[Sample]) -> Iterator[tuple[Sample, Sample, Floats]]:
    """Pairs of frames that have images and poses, with next_from_now for their points."""
    for now, then in pairwise(samples):
        if now.drive == then.drive and now.image_path and then.image_path:
            poses, gap_s = (now.pose(), then.pose()), (then.time_s or 0) - (now.time_s or 0)
            if poses[0] is not None and poses[1] is not None and 0 < gap_s < 0.25:
                yield now, then, np.linalg.inv(poses[1]) @ poses[0]
