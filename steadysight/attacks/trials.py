"""Choosing what to attack in a frame. The choice depends on the labels, and never on a detector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from steadysight.attacks.goals import Goal
from steadysight.data.sample import Sample
from steadysight.scene.arrays import Floats
from steadysight.scene.boxes import points_inside
from steadysight.scene.frame import Frame
from steadysight.scene.projection import clip_to_image, project_boxes
from steadysight.simulation.insertion import standing_box
from steadysight.simulation.rays import Rays

CAR = "Car"
# Trials take these in turn. The first is where published spoofing attacks put their ghosts.
RANGE_BANDS_M = ((5.0, 8.0), (8.0, 15.0), (15.0, 25.0), (25.0, 40.0))
_CAR_SIZE_M = (3.9, 1.65, 1.5)
_MIN_POINTS, _MAX_RANGE_M = 20, 40.0
_MIN_SIGHT = 0.7  # of the rays to a spot, the share that nothing nearer stops


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    """A frame with its labels."""

    sample: Sample
    frame: Frame
    truth: list[Goal]  # to hide each labelled object; cars first

    @classmethod
    def of(cls, sample: Sample) -> "LabelledFrame":
        frame, labels = sample.frame(), sample.labels()
        frame = replace(frame, points=frame.points[np.isfinite(frame.points).all(1)])
        labels = labels.where(~labels.named("DontCare"))
        rows = zip(
            labels.names, labels.lidar_boxes(sample.calibration()), labels.image_boxes, strict=True
        )
        truth = [Goal(False, str(name), box, rectangle) for name, box, rectangle in rows]
        return cls(sample, frame, sorted(truth, key=lambda goal: goal.label != CAR))

    @cached_property
    def rays(self) -> Rays:
        return Rays(self.frame.points)

    @cached_property
    def cars(self) -> list[Goal]:
        """Those that a detector can be expected to find."""
        return [
            goal
            for goal in self.truth
            if goal.label == CAR
            and goal.range_m < _MAX_RANGE_M
            and goal.rectangle[3] - goal.rectangle[1] >= 25
            and points_inside(self.frame.points[:, :3], goal.box).sum() >= _MIN_POINTS
        ]


@dataclass(frozen=True, eq=False)
class Trial:
    number: int
    scene: LabelledFrame
    goal: Goal


Picker: TypeAlias = Callable[[LabelledFrame, int, Generator], Goal | None]


def trial_numbered(
    samples: Sequence[Sample], number: int, pick: Picker, needs_image: bool, seed: int
) -> Trial | None:
    """Attacks with the same picker get the same trial, so that they can be compared on it."""
    sample = samples[number % len(samples)]
    if needs_image and sample.image_path is None:
        return None
    scene = LabelledFrame.of(sample)
    goal = pick(scene, number, np.random.default_rng([seed, number]))
    return None if goal is None else Trial(number, scene, goal)


def trial_numbers(frames: int, count: int, has_target: Callable[[int], bool]) -> list[int]:
    """Up to `count`. If the frames run out they are used again, with targets drawn afresh."""
    return list(islice(filter(has_target, range(max(frames, 4 * count) if frames else 0)), count))


def trials(
    samples: Sequence[Sample], pick: Picker, needs_image: bool, seed: int, count: int
) -> Iterator[Trial]:
    find = partial(trial_numbered, samples, pick=pick, needs_image=needs_image, seed=seed)
    numbers = trial_numbers(len(samples), count, lambda number: find(number) is not None)
    return filter(None, map(find, numbers))


def real_car(scene: LabelledFrame, number: int, rng: Generator) -> Goal | None:
    return scene.cars[rng.integers(len(scene.cars))] if scene.cars else None


def car_as_pedestrian(scene: LabelledFrame, number: int, rng: Generator) -> Goal | None:
    goal = real_car(scene, number, rng)
    return goal and replace(goal, appear=True, label="Pedestrian")


def ghost_car(scene: LabelledFrame, number: int, rng: Generator) -> Goal | None:
    band_m = RANGE_BANDS_M[number % len(RANGE_BANDS_M)]
    for _ in range(30):
        xy = np.array([rng.uniform(*band_m), rng.normal(0, 0.15 * band_m[0])])
        if goal := _standing(scene, xy, _CAR_SIZE_M, rng.normal(0, 0.1), in_sight=True):
            return goal
    return None


def pictured_car(scene: LabelledFrame, number: int, rng: Generator) -> Goal | None:
    return ghost_car(scene, 1 + number % 2, rng)


def frustum_car(scene: LabelledFrame, number: int, rng: Generator) -> Goal | None:
    """On the line of sight to a real car, before or behind it, where the camera sees a car too."""
    for _ in range(30 * bool(scene.cars)):
        car = scene.cars[rng.integers(len(scene.cars))]
        range_m = car.range_m + rng.choice([-1, 1]) * rng.uniform(5, 12)
        xy = car.box[:2] * range_m / car.range_m
        if 5 < range_m < _MAX_RANGE_M and (
            goal := _standing(scene, xy, _CAR_SIZE_M, car.box[6], False)
        ):
            return goal
    return None


def road_spot(scene: LabelledFrame, number: int, rng: Generator) -> Goal | None:
    for _ in range(30):
        xy = np.array([rng.uniform(7, 30), rng.normal(0, 2)])
        if goal := _standing(scene, xy, (1.0, 1.0, 1.0), rng.uniform(-np.pi, np.pi), True, 1.0):
            return replace(goal, appear=False, label=None)
    return None


def pedestrian_spot(scene: LabelledFrame, number: int, rng: Generator) -> Goal | None:
    goal = road_spot(scene, number, rng)
    return goal and replace(goal, appear=True, label="Pedestrian")


def _standing(
    scene: LabelledFrame,
    xy: Floats,
    size_m: tuple[float, float, float],
    yaw: float,
    in_sight: bool,
    clearance_m: float = 0.3,
) -> Goal | None:
    """A car's appearing at `xy`, if that is empty ground in the labelled view."""
    xyz = scene.frame.points[:, :3]
    box = standing_box(xyz, xy, size_m, yaw, [other.box for other in scene.truth], clearance_m)
    if box is None:
        return None
    if in_sight:
        distance_m, range_m = np.linalg.norm(box[:3]), np.linalg.norm(xyz, axis=1)
        beside = xyz @ box[:3] > range_m * np.sqrt(distance_m**2 - (size_m[2] / 2) ** 2)
        if (range_m[beside] < distance_m - size_m[0]).sum() > (1 - _MIN_SIGHT) * beside.sum():
            return None
    whole = project_boxes(box, scene.sample.calibration().lidar_to_image)
    rectangle = clip_to_image(whole, scene.sample.image_hw())
    return Goal(True, CAR, box, rectangle) if (rectangle[2:] - rectangle[:2]).min() > 8 else None
