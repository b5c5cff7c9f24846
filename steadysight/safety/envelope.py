"""RSS on intervals: an action is safe only if it is safe in every world that the model covers."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from steadysight.safety import rss
from steadysight.safety.rss import Dynamics
from steadysight.safety.world import World
from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError

DYNAMICS = {
    "Car": Dynamics(response_s=0.5),
    "Cyclist": Dynamics(0.5, 1.5, 3.0, 8.0, 0.3, 0.8),
    "Pedestrian": Dynamics(0.5, 0.5, 2.0, 50.0, 0.5, 1.0),  # people stop at once
}
_WORST_IS_MOST = np.array([True, True, False, True, True, False, True])
_HIDDEN_WALK, _HIDDEN_DEPTH_M = 1.5, 0.3  # a person behind a thing: their speed, and how far in
_STANDING = 1.0


@dataclass(frozen=True)
class Ego:
    dynamics: Dynamics = field(default_factory=Dynamics)
    front_m: float = 2.2  # from the sensor to the bumper
    width_m: float = 1.8
    standstill_m: float = 0.7  # to leave in front of anything


class Limits(NamedTuple):
    """The vehicle must be able to slow to each speed within each distance."""

    distances_m: Floats
    speeds: Floats

    def most_acceleration(self, speed: float, response_s: float, brake: float) -> float:
        room_m = self.distances_m + rss.travel_m(self.speeds, response_s, 0, brake)
        return rss.most_acceleration(speed, float(room_m.min()), response_s, brake)


def worst_dynamics(classes: tuple[frozenset[str], ...]) -> Dynamics:
    """A class that has none of its own may behave like any."""
    rows = {}
    for each in set(classes):
        table = np.array([DYNAMICS[n] for n in (each if each <= DYNAMICS.keys() else DYNAMICS)])
        rows[each] = np.where(_WORST_IS_MOST, table.max(0), table.min(0))
    return Dynamics(*np.reshape([rows[each] for each in classes], (-1, len(_WORST_IS_MOST))).T)


def limits_in(world: World, ego: Ego) -> Limits:
    others, own = worst_dynamics(world.classes), ego.dynamics
    rear_m, front_m = world.low_edges_m[:, 0] - ego.front_m, world.high_edges_m[:, 0] - ego.front_m
    on_left_m = world.low_edges_m[:, 1, 0] - ego.width_m / 2
    on_right_m = -world.high_edges_m[:, 1, 1] - ego.width_m / 2
    clear_left = on_left_m >= rss.lateral_distance_m(0, own, -world.velocities[:, 1, 0], others)
    clear_right = on_right_m >= rss.lateral_distance_m(0, own, world.velocities[:, 1, 1], others)
    beside_m = np.maximum(on_left_m, on_right_m)
    # Braking is no answer to what is alongside or behind already.
    ahead = (rear_m[:, 1] > 0) | ((beside_m < 0) & (front_m[:, 1] > 0))
    gaps_m = rear_m[:, 0] + rss.yielded_m(world.velocities[:, 0, 0], others)
    stops_m = np.append(gaps_m[ahead & ~clear_left & ~clear_right], world.seen_m - ego.front_m)

    # Limited visibility: pass so slowly that someone who steps out can still be stopped for.
    along = world.velocities[:, 0]
    hiding = (
        world.tall & (front_m[:, 1] > 0) & (along[:, 0] < _STANDING) & (along[:, 1] > -_STANDING)
    )
    warning_s = (beside_m[hiding].clip(0) + _HIDDEN_DEPTH_M) / _HIDDEN_WALK
    passing = (2 * own.brake_min * (warning_s - own.response_s)).clip(_HIDDEN_WALK)
    before_m = (front_m[hiding, 0] - rss.travel_m(passing, own.response_s, 0, own.brake_min)).clip(
        0
    )
    return Limits(np.append(stops_m - ego.standstill_m, before_m), np.append(stops_m * 0, passing))


def safe_accelerations(world: World, speed: float, ego: Ego | None = None) -> tuple[float, float]:
    """The least and the most that are safe. Braking at `brake_min`, RSS's response, always is."""
    if not 0 <= speed < 200:
        raise InputError(f"speed must be from 0 to 200 m/s, not {speed}")
    ego = ego or Ego()
    own = ego.dynamics
    most = limits_in(world, ego).most_acceleration(speed, own.response_s, own.brake_min)
    return -own.brake_max, float(np.clip(most, -own.brake_min, own.accel_max))
