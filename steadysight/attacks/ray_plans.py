"""Which rays to spoof, for an attacker who knows exactly where the ray-geometry checks look."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from steadysight.defences.range_image import COLUMN_DEG, LOWEST_SLOPE, ROW_SLOPE, coordinates
from steadysight.defences.ray_geometry import probes_of
from steadysight.scene.arrays import Floats, Ints
from steadysight.simulation.rays import Rays

_GUESSES = 12  # of where the box will be once the spoofed points have moved it


def _cells(xyz: Tensor) -> Ints:
    bearing_deg, slope, _ = coordinates(xyz, xyz[:2].norm(dim=0))
    cells: Ints = (
        ((bearing_deg // COLUMN_DEG) * 1000 + (slope - LOWEST_SLOPE) // ROW_SLOPE).long().numpy()
    )
    return cells


def _worth(rays: Rays, box: Floats, rng: Generator) -> tuple[Ints, Ints, Floats]:
    """The rays towards a box, the range-image cell of each, and how often a probe reads that."""
    unsure = np.array([1, 1, 0.5, 1, 1, 1, 0.3]) * rng.uniform(0, 0.025)
    probes = probes_of(
        torch.tensor(box + rng.normal(0, unsure, (_GUESSES, 7)), dtype=torch.float32)
    )
    rows = rays.towards(box[:3], float(np.linalg.norm(box[3:6])) / 2)
    cells = _cells(torch.from_numpy(rays.directions[rows].T))
    read, index = np.unique(
        np.append(_cells(probes.directions.flatten(1)), cells), return_inverse=True
    )
    weights = probes.inside.flatten().numpy()
    worth = np.bincount(index[: len(weights)], weights, len(read)).astype(float)
    return rows, cells, worth[index[len(weights) :]]


def rays_to_stop(rays: Rays, box: Floats, count: int, rng: Generator) -> Floats:
    """(M, 3) points on the box's near side. A cell is stopped only when all of its rays are."""
    rows, cells, worth = _worth(rays, box, rng)
    passing = (
        np.isfinite(rays.range_m[rows])
        & (rays.range_m[rows] > entry_m(rays.directions[rows], box) + 0.8)
        & (worth > 0)
    )
    rows, cells, worth = rows[passing], cells[passing], worth[passing]
    _, index, cost = np.unique(cells, return_inverse=True, return_counts=True)
    directions = rays.directions[rows[np.lexsort((cells, -worth / cost[index]))[:count]]]
    xyz: Floats = directions * (entry_m(directions, box) + 0.08)[:, None]
    return xyz


def rays_to_open(rays: Rays, box: Floats, count: int, rng: Generator) -> Ints:
    """One far return is enough to make a cell look open."""
    rows, cells, worth = _worth(rays, box, rng)
    _, first = np.unique(cells, return_index=True)
    first = first[worth[first] > 0]
    return rows[first[np.argsort(-worth[first], kind="stable")][:count]]


def entry_m(directions: Floats, box: Floats) -> Floats:
    """Where each ray enters the box's footprint."""
    axes = np.array([[np.cos(box[6]), -np.sin(box[6])], [np.sin(box[6]), np.cos(box[6])]])
    along = directions[:, :2] @ axes
    faces = box[:2] @ axes - np.sign(along) * box[3:5] / 2
    range_m: Floats = (faces / np.where(along == 0, 1e-9, along)).max(1)
    return range_m.clip(0.5, np.linalg.norm(box[:3]))
