"""Laser spoofing: the attacker picks a few rays, and the range that each reports."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch import Tensor

from steadysight.attacks.attempt import Attempt
from steadysight.attacks.crowding import MAX_NUDGE_M, nudges
from steadysight.attacks.descent import descend
from steadysight.attacks.goals import class_strengths, is_at
from steadysight.attacks.ray_plans import entry_m, rays_to_open, rays_to_stop
from steadysight.attacks.regions import Box
from steadysight.attacks.victims import changed
from steadysight.lidar.layers import with_gradient_of
from steadysight.scene.arrays import Floats
from steadysight.scene.boxes import points_inside
from steadysight.scene.frame import Frame
from steadysight.simulation.ray_casting import RayCaster
from steadysight.simulation.rays import angles_of
from steadysight.simulation.shapes import car
from steadysight.simulation.spoofing import ghost_of

_REACH_M = 0.3  # of one round of descent
_CLUSTER_RAD = np.radians([[0.0, 0.0], [0.0, 0.52], [0.0, -0.52]])


class _Layout(NamedTuple):
    free: Floats  # (F, 3) points that give the shape, and may go to any ray
    pinned: Floats  # (P, 3) points that answer the rays that a check reads
    margin: float = np.inf


def spoofed(attempt: Attempt, xyz: Tensor) -> Tensor:
    """The scan with each of (M, 3) points on the nearest spare ray, in place of its return."""
    rays, points = attempt.trial.scene.rays, attempt.points
    angles = angles_of(xyz.detach().numpy())
    near = np.unique(rays.tree.query(angles, 6)[1])
    rows, columns = linear_sum_assignment(cdist(angles, rays.angles[near]) ** 0.5)
    taken, xyz = near[columns], xyz[rows]
    on_rays = torch.from_numpy(rays.directions[taken]) * xyz.norm(dim=1, keepdim=True)
    kept = np.ones(len(rays.angles), bool)
    kept[taken] = False
    intensity = points[:, 3].median().expand(len(xyz), 1)
    new = torch.cat([with_gradient_of(on_rays, xyz), intensity], 1)
    return torch.cat([points[kept[: len(points)]], new])


def replay(attempt: Attempt, count: float) -> Frame:
    """Blind: a car's returns are copied to the goal, with no look at the detector (Sun et al.)."""
    return _frame(attempt, _Layout(_trace(attempt, int(count), attempt.rng()), np.zeros((0, 3))))


def spoof(attempt: Attempt, count: float) -> Frame:
    """Search over layouts by queries; then, given gradients, descend on the best (Cao et al.)."""
    rng, attacker, budget = attempt.rng(), attempt.attacker, int(count)
    layouts = []
    for draw in range(attacker.steps(16)):
        free = _trace(attempt, budget, rng) if draw % 4 == 0 else _clusters(attempt, budget, rng)
        layouts.append(_scored(attempt, _Layout(free, free[:0]), draw))
        if draw % 2 and layouts[-1].margin > -attempt.enough:
            layouts.append(_repinned(attempt, layouts[-1], budget, rng, draw))
        if layouts[-1].margin < -attempt.enough:
            break
    best = current = min(layouts, key=lambda layout: layout.margin)
    for draw in range(attacker.steps(6)):
        if best.margin < -attempt.enough:
            break
        if attacker.victim.differentiable:
            current = _scored(attempt, _descended(attempt, current, draw), draw)
        tried = [current, *(_repinned(attempt, current, budget, rng, draw) for _ in range(2))]
        current = min(tried, key=lambda layout: layout.margin)
        best = min(best, current, key=lambda layout: layout.margin)
    return _frame(attempt, best)


def shadow(attempt: Attempt, count: float) -> Frame:
    """Returns from behind a real car, on rays that it stops, so that it looks like a ghost.

    The same points are also tried just before the car, where they crowd its own out of the sample.
    """
    rng, rays = attempt.rng(), attempt.trial.scene.rays
    on_car = np.flatnonzero(points_inside(attempt.frame.points[:, :3], attempt.goal.box, 0.1))
    best = _Layout(np.zeros((0, 3)), np.zeros((0, 3)))
    for draw in range(attempt.attacker.steps(8)):
        opened = rays_to_open(rays, _reported_box(attempt, best, draw), int(count), rng)
        # What is left of the budget takes the car's own points away, starting from one side.
        order = np.argsort(attempt.frame.points[on_car, :3] @ rng.normal(size=3))
        spare = on_car[order][~np.isin(on_car[order], opened)]
        rows = np.append(opened[: len(opened) * (draw % 4 != 3)], spare)[: int(count)]
        behind_m = attempt.goal.range_m + attempt.goal.box[3] / 2 + rng.uniform(3, 12)
        for xyz in (rays.directions[rows] * behind_m, _crowd(attempt, int(count), rng)):
            layout = _scored(attempt, _Layout(best.free, xyz), draw)
            best = min(best, layout, key=lambda each: each.margin)
        if best.margin < -attempt.enough:
            break
    return _frame(attempt, best)


def _crowd(attempt: Attempt, count: int, rng: Generator) -> Floats:
    rays, box = attempt.trial.scene.rays, attempt.goal.box
    aim = box[:3] + rng.uniform(-0.4, 0.4, 3) * (box[4], box[4], box[5])
    rows = np.atleast_1d(rays.tree.query(angles_of(aim[None])[0], min(count, len(rays.angles)))[1])
    directions = rays.directions[rows]
    xyz = directions * (entry_m(directions, box) - rng.uniform(0.15, 0.5))[:, None]
    start, along = torch.tensor(xyz, dtype=torch.float32), torch.from_numpy(directions)
    if (key := attempt.attacker.victim.sampling_key) is not None:
        start += nudges(start, along, torch.tensor(True), 3 * MAX_NUDGE_M, key)
    return start.numpy()


def _points(attempt: Attempt, layout: _Layout) -> Tensor:
    xyz = torch.tensor(np.vstack([layout.pinned, layout.free]), dtype=torch.float32)
    return spoofed(attempt, xyz) if len(xyz) else attempt.points


def _frame(attempt: Attempt, layout: _Layout) -> Frame:
    return changed(attempt.frame, _points(attempt, layout))


def _scored(attempt: Attempt, layout: _Layout, draw: int) -> _Layout:
    return layout._replace(margin=attempt.ask(_points(attempt, layout), draw))


def _descended(attempt: Attempt, layout: _Layout, turn: int) -> _Layout:
    free, pinned = (torch.tensor(part, dtype=torch.float32) for part in layout[:2])
    steps = 8

    def margins(xyz: Tensor, draw: int) -> Tensor:
        return attempt.margins(
            spoofed(attempt, torch.cat([pinned, xyz])), None, turn * steps + draw
        )

    region = Box(free - _REACH_M, free + _REACH_M, _REACH_M)
    return layout._replace(
        free=descend(margins, region, free, steps, (0.2, 0.05), 0.5, attempt.enough).numpy()
    )


def _repinned(attempt: Attempt, layout: _Layout, count: int, rng: Generator, draw: int) -> _Layout:
    """Spend part of the budget on the very rays that would show the reported box to be hollow."""
    box = _reported_box(attempt, layout, draw)
    share = (
        len(layout.pinned) / count + rng.normal(0, 0.05)
        if len(layout.pinned)
        else rng.uniform(0.4, 1.0)
    )
    pinned = rays_to_stop(attempt.trial.scene.rays, box, int(count * np.clip(share, 0.1, 1.0)), rng)
    return _scored(attempt, _Layout(layout.free[: count - len(pinned)], pinned), draw)


@torch.no_grad()
def _reported_box(attempt: Attempt, layout: _Layout, draw: int) -> Floats:
    found, goal = attempt.aim(_points(attempt, layout), None, draw), attempt.goal
    boxes = found.boxes.numpy()
    there = is_at(boxes, goal.box)
    strengths = class_strengths(found, attempt.attacker.victim.classes, goal.label).numpy()
    box: Floats = boxes[there][strengths[there].argmax()] if there.any() else goal.box
    return box


def _trace(attempt: Attempt, count: int, rng: Generator) -> Floats:
    """One of the frame's own cars if it has any, or else a simulated one."""
    cars = attempt.trial.scene.cars
    if not cars:
        return rng.permutation(_surface(attempt, rng))[:count]
    source = cars[rng.integers(len(cars))].box
    floor_m = attempt.goal.box[2] - attempt.goal.box[5] / 2
    centre = np.append(attempt.goal.box[:2], floor_m + source[5] / 2)
    return ghost_of(attempt.frame.points[:, :3], source, centre, rng)[0][:count]


def _surface(attempt: Attempt, rng: Generator) -> Floats:
    """Where the rays would meet a car at the goal, whatever stands before it."""
    rays, shape, box = attempt.trial.scene.rays, car(rng), attempt.goal.box.copy()
    box[6] += rng.normal(0, 0.35)
    if rng.random() < 0.6:  # a small car, end on, has the fewest rays to stop
        shape = min(shape, car(rng), car(rng), key=lambda each: each.size_m[1] * each.size_m[2])
        box[6] = np.arctan2(box[1], box[0])
    box[2] += (shape.size_m[2] - box[5]) / 2
    box[6] += np.pi * rng.integers(2)
    directions = rays.directions[rays.towards(box[:3], 3.0)]
    range_m = RayCaster(shape.mesh.placed(box)).cast(np.zeros(3), directions).range_m
    hit = np.isfinite(range_m)
    return directions[hit] * range_m[hit, None] if hit.any() else box[None, :3]


def _clusters(attempt: Attempt, count: int, rng: Generator) -> Floats:
    """A car's surface in upright threes, which a filter of lone returns lets through."""
    surface = _surface(attempt, rng)
    if len(surface) <= count:
        return rng.permutation(surface)
    # Evenly over its volume and not over the rays, so that the far parts show its length.
    _, cell, crowd = np.unique((surface // 0.3), axis=0, return_inverse=True, return_counts=True)
    chances = 1 / crowd[cell.ravel()]
    seeds = rng.choice(len(surface), count // 3 + 1, False, chances / chances.sum())
    angles = angles_of(surface)
    wanted = (angles[seeds, None] + _CLUSTER_RAD).reshape(-1, 2)[:count]
    chosen: Floats = surface[cdist(wanted, angles).argmin(1)]
    return chosen
