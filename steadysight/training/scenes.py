"""Labelled frames in the form that training wants: levelled, and with classes as numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from numpy.random import Generator

from steadysight.corruptions.geometry import with_reflectance
from steadysight.data.sample import Sample
from steadysight.lidar.levelling import fit_ground, level_boxes, level_points
from steadysight.lidar.scan import Scan
from steadysight.scene.arrays import Bools, Floats, Ints, Names
from steadysight.scene.boxes import points_inside
from steadysight.scene.errors import InputError

BACKGROUND = -1
# KITTI neither asks for these nor counts them as mistakes; a vehicle is better off seeing them.
_LOOKALIKES = {"van": "car", "person_sitting": "pedestrian"}


@dataclass(frozen=True, eq=False)
class Scene:
    xyz: Floats  # (N, 3) levelled
    reflectance: Floats  # (N,) from 0 to 1; only weather reads it
    unlabelled: Bools  # (N,) nobody says what is there, so it is no example of background
    boxes: Floats  # (B, 7) levelled
    classes: Ints  # (B,) BACKGROUND for a thing of no class that we detect
    plane: Floats  # (3,) the ground that was taken off

    @property
    def sensor(self) -> Floats:
        return np.array([0, 0, -self.plane[2]], np.float32)

    def where(self, kept: Bools) -> "Scene":
        return replace(
            self,
            xyz=self.xyz[kept],
            reflectance=self.reflectance[kept],
            unlabelled=self.unlabelled[kept],
        )

    def pruned(self) -> "Scene":
        """Without the boxes that have next to no points, which could only teach guessing."""
        seen = [
            points_inside(self.xyz[np.abs(self.xyz[:, 0] - box[0]) < box[3]], box, 0.05).sum() >= 2
            for box in self.boxes
        ]
        kept = np.array(seen, bool)
        return replace(self, boxes=self.boxes[kept], classes=self.classes[kept])

    def scan(self, device: torch.device) -> Scan:
        xyz, plane = (
            torch.from_numpy(array).to(device) for array in (self.xyz.T.copy(), self.plane)
        )
        return Scan(level_points(xyz, -plane), plane, xyz, xyz[:2].norm(dim=0))


def class_numbers(labels: Names, classes: Sequence[str]) -> Ints:
    numbers = {name.lower(): number for number, name in enumerate(classes)}
    names = [name if name in numbers else _LOOKALIKES.get(name) for name in np.char.lower(labels)]
    return np.array([numbers.get(name or "", BACKGROUND) for name in names], np.int64)


def drive_weights(drives: Sequence[str]) -> Floats:
    """Chances that sum to 1. A long drive counts for more than one frame, but not for each."""
    frames = Counter(drives)
    weights: Floats = np.array([frames[drive] ** -0.65 for drive in drives])
    return weights / max(float(weights.sum()), 1e-12)


def load_scene(sample: Sample, classes: Sequence[str]) -> Scene:
    """`sample` faces forward."""
    points, labels = with_reflectance(sample.cloud().points)[0], sample.boxes()
    if (labels.boxes[:, 3:6] <= 0).any():
        raise InputError(f"frame {sample.name}: a labelled box has a size of zero or less")
    seen, unlabelled = sample.labelled(points[:, :3])
    rows = torch.from_numpy(points[seen, :3]).T
    plane = fit_ground(rows, all_round=bool((rows[0] < 0).float().mean() > 0.2))
    xyz = level_points(rows, plane).T.contiguous().numpy()
    boxes = level_boxes(torch.from_numpy(labels.boxes).float(), plane).numpy()
    numbers = class_numbers(labels.labels, classes)
    return Scene(xyz, points[seen, 3], unlabelled[seen], boxes, numbers, plane.numpy()).pruned()


class Scenes:
    """The frames that have a scan, drawn by drive."""

    def __init__(self, samples: Sequence[Sample], classes: Sequence[str]) -> None:
        self.samples = [sample for sample in samples if sample.scan_path is not None]
        if not self.samples:
            raise InputError("no training frame has a scan")
        self.classes = classes
        self.weights = drive_weights([sample.drive for sample in self.samples])
        self.load = lru_cache(4096)(lambda index: load_scene(self.samples[index], classes))

    def pick(self, rng: Generator) -> int:
        return int(rng.choice(len(self.samples), p=self.weights))
