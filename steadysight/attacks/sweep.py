"""Attacks on a scan's own points: removing a wedge, shifting them, and skewing the sweep."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from steadysight.attacks.attempt import Attempt
from steadysight.attacks.budgets import RADIANS_PER_M
from steadysight.attacks.crowding import FASTEST, MAX_NUDGE_M, nudges
from steadysight.attacks.descent import descend
from steadysight.attacks.regions import Balls, Box, Pair
from steadysight.attacks.victims import changed
from steadysight.defences.image_purification import rounded
from steadysight.scene.boxes import points_inside, wrap_angle
from steadysight.scene.frame import Frame

_PACKETS = 100  # of one turn, each with a pose of its own
_STEP_SIZES = (1.0, 0.15)  # a point must cross into another voxel to matter


def remove_wedge(attempt: Attempt, width_deg: float) -> Frame:
    """Every return in a range of bearings is lost (Cao et al., 2023); a few ranges are tried."""
    points, box = attempt.points, attempt.goal.box
    bearing = torch.atan2(points[:, 1].double(), points[:, 0].double())
    half_rad = np.arctan2(np.hypot(box[3], box[4]) / 2, attempt.goal.range_m)
    middles = np.arctan2(box[1], box[0]) + half_rad * np.array([0, -0.2, 0.2, -0.4, 0.4])
    scans = [
        points[wrap_angle(bearing - middle, xp=torch).abs() > np.radians(width_deg) / 2]
        for middle in middles
    ]
    best = min(scans, key=attempt.ask)
    return changed(attempt.frame, best)


def _moved(attempt: Attempt, shifts_m: Tensor) -> Tensor:
    return attempt.points + functional.pad(shifts_m, (0, 1))


def _shifter(attempt: Attempt, limit_m: float) -> tuple[Callable[[Tensor], Tensor], Balls]:
    """From shifts to a scan, and their bounds. If it helps, some of the limit goes on crowding."""
    rng, reach_m = attempt.rng(), min(MAX_NUDGE_M, limit_m)
    xyz, still = attempt.points[:, :3], torch.zeros(len(attempt.points), 3)
    near = torch.from_numpy(np.flatnonzero(points_inside(xyz.numpy(), attempt.goal.box, 0.9)))

    def crowded(key: Tensor, wanted: Tensor, shifts_m: Tensor) -> Tensor:
        moves = nudges((xyz + shifts_m)[near], torch.tensor(FASTEST), wanted, reach_m, key)
        return _moved(attempt, shifts_m.index_add(0, near, moves))

    ways = [(partial(_moved, attempt), Balls(still, limit_m))]
    if (key := attempt.attacker.victim.sampling_key) is None or not len(near):
        return ways[0]
    for _ in range(attempt.attacker.steps(10)):
        # Those furthest to one side, and mostly low down: a sample that looks like no car.
        order = (
            (xyz[near] @ xyz.new_tensor(rng.normal([0, 0, 2], [0.7, 0.7, 2]))).argsort().argsort()
        )
        wanted = order < rng.uniform(130, 260)
        ways.append((partial(crowded, key, wanted), Balls(still, limit_m - reach_m)))
    return min(ways, key=lambda way: attempt.ask(way[0](still)))


def shift_points(attempt: Attempt, limit_cm: float) -> Frame:
    scan, region = _shifter(attempt, limit_cm / 100)
    shifts_m = descend(
        lambda x, draw: attempt.margins(scan(x), None, draw),
        region,
        region.centres,
        attempt.attacker.steps(30),
        _STEP_SIZES,
        enough=attempt.enough,
    )
    return changed(attempt.frame, scan(shifts_m))


def skew_sweep(attempt: Attempt, limit_cm: float) -> Frame:
    """False ego poses during the sweep make motion compensation bend it (FLAT: Li et al., 2021)."""
    xyz = attempt.points[:, :3]
    time = (torch.atan2(xyz[:, 1], xyz[:, 0]) / (2 * np.pi) + 0.5) * _PACKETS
    packet = time.floor().clamp(0, _PACKETS - 1).long()

    def skewed(poses: Tensor) -> Tensor:
        pose = poses.index_select(0, packet) * limit_cm / 100
        return _moved(attempt, pose[:, :3] + torch.linalg.cross(pose[:, 3:] * RADIANS_PER_M, xyz))

    still = torch.zeros(_PACKETS, 6)
    poses = descend(
        lambda x, draw: attempt.margins(skewed(x), None, draw),
        Box(still - 1, still + 1, 1.0),
        still,
        attempt.attacker.steps(24),
        enough=attempt.enough,
    )
    return changed(attempt.frame, skewed(poses))


def both_sensors(attempt: Attempt, amount: float) -> Frame:
    """Points move by `amount` centimetres and pixels by as many levels, in one descent."""
    (scan, shifts), pixels = _shifter(attempt, amount / 100), attempt.pixels
    region = Pair(shifts, Box.around(pixels, int(amount) / 255), shifts.centres, pixels)

    def inputs(x: Tensor) -> tuple[Tensor, Tensor]:
        shifts_m, image = region.split(x)
        return scan(shifts_m), rounded(image * 255)

    best = descend(
        lambda x, draw: attempt.margins(*inputs(x), draw),
        region,
        region.start,
        attempt.attacker.steps(24),
        _STEP_SIZES,
        enough=attempt.enough,
    )
    return changed(attempt.frame, *inputs(best))
