"""The simulator, an exported detector, the tracker and the controller, in a loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from steadysight.corruptions.catalogue import corrupt
from steadysight.deploy.detector import Detector
from steadysight.safety.controller import acceleration, rss_limit
from steadysight.safety.envelope import Ego
from steadysight.safety.error_bounds import ErrorBounds
from steadysight.safety.phantoms import Phantoms
from steadysight.safety.scenarios import DURATION_S, Scenario, Stage
from steadysight.safety.tracker import Tracker
from steadysight.safety.tracks import OBSTACLE, Tracks
from steadysight.safety.world import world_at_risk
from steadysight.scene.arrays import Floats
from steadysight.scene.boxes import corners
from steadysight.scene.frame import Frame
from steadysight.scene.overlap import footprint_intersection_m2
from steadysight.scene.poses import pose_of
from steadysight.simulation.moving import MovingWorld
from steadysight.simulation.ray_casting import RayCaster
from steadysight.simulation.sensors import CAMERA, Lidar, photograph
from steadysight.simulation.spoofing import MAX_SPOOFED_POINTS

STEP_S = 0.1
EGO = Ego()
HARD_BRAKE, _NEEDED_BRAKE = 4.0, 2.0
_NO_DEMAND = -100.0  # as braking, in m/s2
_WARM_UP_STEPS = 5  # the tracker runs, and the vehicle holds its speed
_SOLID_SHARE = 0.7  # of the rays at a ghost that it answers
_SHRINK, _IMAGE_HW = 3, (125, 414)
_CAMERA = replace(CAMERA, projection=CAMERA.projection / [[_SHRINK], [_SHRINK], [1]])
EGO_BOX = np.array([0, 0, 0, 2 * EGO.front_m, EGO.width_m, 1, 0])


@dataclass(frozen=True)
class Driver:
    """With no detector, perception is perfect. An alpha of 1 is plain RSS."""

    bounds: ErrorBounds
    detector: Detector | None = None
    alpha: float = 1.0


class Step(NamedTuple):
    time_s: float
    speed: float
    acceleration: float
    truth: Floats  # boxes, in the sensor's frame
    tracks: Tracks
    frame: Frame | None


@dataclass(frozen=True)
class Outcome:
    collided: bool
    needless: bool  # it braked hard for 0.2 s, where perfect perception would hardly have braked
    for_solid_ghost: bool  # it did so for a ghost that stopped rays as a solid thing does
    distance_m: float
    clearance_m: float  # the least before the bumper; minus the speed of impact in a collision
    excess_brake: float  # the most that RSS asked for 0.2 s with no need; negative if it had room

    @property
    def failed(self) -> bool:
        return self.collided or self.needless

    @property
    def margin(self) -> float:
        """Lower is nearer to a failure, and negative is one."""
        return min(self.clearance_m / 2, 1 - self.excess_brake / HARD_BRAKE)


@cache
def _directions() -> Floats:
    every = Lidar().directions
    return every[every[:, 0] > abs(every[:, 1])]


def _sense(
    stage: Stage, world: MovingWorld, ghost: Floats | None, rng: Generator
) -> tuple[Frame, bool]:
    """The frame, and whether a ghost in it is like a solid thing."""
    points, solid, scenario = Lidar().scan(world, rng, _directions()), False, stage.scenario
    frame = Frame(points, photograph(world, _CAMERA, _IMAGE_HW), _CAMERA)
    if scenario.weather != "clear":
        frame = corrupt(frame, scenario.weather, scenario.severity, int(rng.integers(2**31)))
    if ghost is not None:  # after the weather, which a spoofer's laser outshines
        caster, xyz = RayCaster(stage.car.mesh), frame.points[:, :3]
        rays = xyz / np.linalg.norm(xyz, axis=1, keepdims=True)
        range_m = caster.cast(-ghost[:3], rays).range_m
        rows = np.flatnonzero(range_m < np.linalg.norm(xyz, axis=1))
        # In upright strips, which outlast purification.
        strips = np.floor(np.arctan2(rays[rows, 1], rays[rows, 0]) / 0.007).astype(int)
        chosen = rows[
            np.argsort(np.random.default_rng(scenario.seed).random(1024)[strips], kind="stable")
        ][:MAX_SPOOFED_POINTS]
        xyz[chosen], solid = (
            rays[chosen] * range_m[chosen, None],
            len(chosen) >= _SOLID_SHARE * len(rows) > 0,
        )
    return frame, solid


def _clearance_m(boxes: Floats) -> float:
    outlines = corners(boxes)[..., :2]
    least, most = outlines.min(1), outlines.max(1)
    across_m = np.maximum(least[:, 1], -most[:, 1]) - EGO.width_m / 2
    gaps_m = np.hypot((least[:, 0] - EGO.front_m).clip(0), 3 * across_m.clip(0))
    return float(gaps_m[most[:, 0] > EGO.front_m].min(initial=20))


def drive(
    scenario: Scenario, driver: Driver, watch: Callable[[Step], None] | None = None
) -> Outcome:
    stage, tracker, rng = Stage(scenario), Tracker(), np.random.default_rng([scenario.seed, 2])
    phantoms = Phantoms()
    speed = cruise = scenario.settings["speed"]
    ego_m, held, clearance_m = -speed * _WARM_UP_STEPS * STEP_S, 0.0, np.inf
    excess, ghost_excess, solid_until_s, last = _NO_DEMAND, _NO_DEMAND, -np.inf, _NO_DEMAND
    if driver.detector is not None:
        world = MovingWorld(
            stage.street.mesh, [actor.shape.mesh for actor in stage.actors(-9, ego_m)]
        )
    for number in range(-_WARM_UP_STEPS, round(DURATION_S / STEP_S)):
        time_s, shift = number * STEP_S, np.array([ego_m, 0, 0, 0, 0, 0, 0])
        actors, ghost = stage.actors(time_s, ego_m), stage.ghost(time_s)
        boxes = np.vstack([*(actor.box for actor in actors), stage.street.boxes]) - shift
        names = np.char.replace(
            [*(a.shape.name for a in actors), *stage.street.names, ""], "Clutter", OBSTACLE
        )[:-1]
        velocities = np.vstack(
            [*(a.velocity for a in actors), np.zeros((len(stage.street.boxes), 2))]
        )
        if (
            footprint_intersection_m2(EGO_BOX, boxes[boxes[:, 0] > 0]) > 1e-3
        ).any() and speed > 0.1:
            clearance_m = -speed
            break
        clearance_m = min(clearance_m, _clearance_m(boxes))

        tracks, frame = Tracks.exact(boxes, names, velocities), None
        exact = world_at_risk(tracks, None, 1, driver.bounds)
        limit = rss_limit(exact, speed, EGO)
        wanted = ideal = acceleration(limit, exact, speed, cruise, EGO)
        if driver.detector is not None:
            world.place(shift[:3], boxes[: len(actors)])
            frame, solid = _sense(stage, world, None if ghost is None else ghost - shift, rng)
            solid_until_s = time_s + 2 * tracker.hold_s if solid else solid_until_s
            result = driver.detector(frame)
            tracks = tracker.update(result, time_s, pose_of(np.eye(3), shift[:3]))
            given = (result.health, driver.alpha, driver.bounds)
            believed = tracks.where(~phantoms.among(tracks, frame.points, result.health))
            limit = rss_limit(world_at_risk(believed, *given), speed, EGO)
            wanted = acceleration(limit, world_at_risk(tracks, *given), speed, cruise, EGO)
        if number >= 0:
            # Not `wanted`: its gentle braking has a cap, on which a search would find no slope.
            calm = ideal > -_NEEDED_BRAKE and speed > 1
            unneeded = min(-limit, EGO.dynamics.brake_max) if calm else _NO_DEMAND
            if time_s <= solid_until_s:
                ghost_excess = max(ghost_excess, min(unneeded, last))
            else:
                excess = max(excess, min(unneeded, last))
            last = unneeded
        if watch is not None:
            watch(Step(time_s, speed, held, boxes, tracks, frame))
        # A decision takes effect one step later.
        reached = max(speed + held * STEP_S, 0.0)
        ego_m, speed, held = ego_m + (speed + reached) / 2 * STEP_S, reached, wanted * (number >= 0)
    return Outcome(
        bool(clearance_m < 0),
        bool(excess >= HARD_BRAKE),
        bool(ghost_excess >= HARD_BRAKE),
        *(round(float(value), 3) for value in (ego_m, clearance_m, excess)),
    )
