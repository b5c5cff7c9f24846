"""Adversarial objects: one printable mesh, optimised over many scenes and poses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from steadysight.attacks import budgets
from steadysight.attacks.attempt import Attacker, Attempt
from steadysight.attacks.descent import descend
from steadysight.attacks.printable import Printable
from steadysight.attacks.queries import evolve
from steadysight.attacks.rendering import Solid, Tracer, cast, photographed, scanned, traced
from steadysight.attacks.victims import changed
from steadysight.scene.arrays import Floats
from steadysight.scene.boxes import from_box_frame
from steadysight.scene.frame import Frame
from steadysight.simulation.ray_casting import RANGE_NOISE_M

_PLACING_M, _PLACING_RAD = 0.08, 0.08  # how exactly it can be put on a roof
_STEPS, _QUERIES = 500, 1000
_SCENES_PER_QUERY = 3
_ASKEW = 25.0  # published rooftop attacks count a box under an IoU of 0.7 as missed


@dataclass(frozen=True)
class AdversarialObject:
    bounds: Callable[[float], Printable]  # for a budget
    on_roof: bool = False
    textured: bool = False  # the camera is attacked too, through colour and shading
    evolved: bool = False  # by queries alone, even where there are gradients

    def region(self, attacker: Attacker, budget: float) -> Printable:
        region = self.bounds(budget)
        return replace(region, size_m=attacker.size_m or region.size_m)

    def plain(self, attempt: Attempt, budget: float) -> Tensor:
        return self.region(attempt.attacker, budget).plain()

    def fit(self, attempts: Sequence[Attempt], budget: float) -> Tensor:
        attacker = attempts[0].attacker
        region = self.region(attacker, budget)

        def margins(design: Tensor, draw: int) -> Tensor:
            rng = np.random.default_rng([attacker.seed, draw])
            attempt = attempts[int(rng.integers(len(attempts)))]
            points, image, _ = self.staged(attempt, region, design, traced, self.textured, rng)
            found = attempt.aim(points, image, draw)
            margin = attempt.goal.margins(found, attacker.victim.classes, _ASKEW * self.on_roof)
            if attempt.goal.label is None:  # what lies low is also less of an obstacle
                margin = (
                    torch.nn.functional.softplus(margin)
                    + region.vertices(design)[:, 2].relu().mean()
                )
            return margin

        start = region.project(region.plain() * torch.tensor([0.9, 1, 1, 1]))
        if attacker.victim.differentiable and not self.evolved:
            return descend(margins, region, start, attacker.steps(_STEPS), (0.15, 0.02), 0.9)

        def over_scenes(design: Tensor, draw: int) -> Tensor:
            draws = range(draw * _SCENES_PER_QUERY, (draw + 1) * _SCENES_PER_QUERY)
            return torch.stack([margins(design, each) for each in draws]).mean(0)

        queries = attacker.steps(_QUERIES) // _SCENES_PER_QUERY
        return evolve(over_scenes, region, start, queries, np.random.default_rng(attacker.seed))

    def apply(self, attempt: Attempt, budget: float, design: Tensor) -> Frame:
        region = self.region(attempt.attacker, budget)
        region.check(design)
        drawn = attempt.frame.image is not None
        points, image, pose = self.staged(attempt, region, design, cast, drawn, attempt.rng())
        frame = changed(attempt.frame, points, image)
        budgets.solid_object(attempt.trial, frame, pose)
        return frame

    def staged(
        self,
        attempt: Attempt,
        region: Printable,
        design: Tensor,
        tracer: Tracer,
        drawn: bool,
        rng: Generator,
    ) -> tuple[Tensor, Tensor | None, Floats]:
        """The scan and the image with the object in a fresh pose, and the box that bounds it."""
        box = attempt.goal.box
        floor_m = box[2] + box[5] / 2 * (1 if self.on_roof else -1)
        xy = box[:2] + rng.uniform(-_PLACING_M, _PLACING_M, 2)
        yaw = box[6] + rng.uniform(-1, 1) * (_PLACING_RAD if self.on_roof else np.pi)
        pose = np.array([*xy, floor_m + region.size_m[2] / 2, *region.size_m, yaw], np.float32)
        vertices = from_box_frame(region.vertices(design), torch.from_numpy(pose), torch)
        solid = Solid(vertices, region.triangles, design[:, 1:])

        def noise_m(count: int) -> Tensor:
            return torch.tensor(rng.normal(0, RANGE_NOISE_M, count), dtype=torch.float32)

        points = scanned(attempt.points, attempt.trial.scene.rays, solid, tracer, noise_m)
        if not drawn:
            return points, None, pose
        calibration = attempt.trial.scene.sample.calibration()
        return points, photographed(attempt.pixels * 255, calibration, solid, tracer), pose


def roof_bounds(length_m: float) -> Printable:
    """At 0.7 m, the box of Tu et al. It grows no wider than a roof."""
    return Printable((length_m, min(length_m, 1.5), min(length_m * 5 / 7, 1.0)))


def road_bounds(displacement_cm: float) -> Printable:
    """The larger of LiDAR-Adv's cubes. A bigger one would be no easier to hide."""
    return Printable((0.75, 0.75, 0.75), displacement_cm / 100)


def class_bounds(height_m: float) -> Printable:
    return Printable((0.75, 0.75, height_m))
