"""The safe distances of Responsibility-Sensitive Safety (Shalev-Shwartz et al., 2017).

Speeds are in m/s and accelerations in m/s2, all given as sizes. Each distance grows or falls
steadily with each argument, so its worst case over intervals lies at their ends.
"""

from typing import NamedTuple

import numpy as np

from steadysight.scene.arrays import Array


class Dynamics(NamedTuple):
    """What a road user may do, and must. Fields may be arrays."""

    response_s: Array = 0.3
    accel_max: Array = 2.0
    brake_min: Array = 5.0
    brake_max: Array = 8.0
    lateral_accel_max: Array = 0.2
    lateral_brake_min: Array = 0.8
    lateral_margin_m: Array = 0.1


def travel_m(speed: Array, response_s: Array, accel: Array, brake: Array) -> Array:
    """Until it stands, or no longer moves this way: it accelerates as it responds, then brakes."""
    reached = speed + accel * response_s
    return (speed + reached) / 2 * response_s + np.maximum(reached, 0) ** 2 / (2 * brake)


def stopping_m(speed: Array, who: Dynamics) -> Array:
    return travel_m(speed, who.response_s, who.accel_max, who.brake_min)


def yielded_m(speed: Array, who: Dynamics) -> Array:
    """The least that a road user ahead still moves on; negative for one that comes towards us."""
    return np.where(speed >= 0, speed**2 / (2 * who.brake_max), -stopping_m(-speed, who))


def longitudinal_distance_m(
    speed: Array, ego: Dynamics, other_speed: Array, other: Dynamics
) -> Array:
    """To one ahead. Its speed is along our direction, and so negative if it is oncoming."""
    return np.maximum(stopping_m(speed, ego) - yielded_m(other_speed, other), 0)


def lateral_distance_m(
    closing: Array, one: Dynamics, other_closing: Array, other: Dynamics
) -> Array:
    """Each speed is towards the other."""
    drifts_m = [
        travel_m(speed, who.response_s, who.lateral_accel_max, who.lateral_brake_min)
        for speed, who in ((closing, one), (other_closing, other))
    ]
    return np.maximum(sum(drifts_m) + (one.lateral_margin_m + other.lateral_margin_m) / 2, 0)


def most_acceleration(speed: float, room_m: float, response_s: float, brake: float) -> float:
    """`travel_m`, solved for the acceleration that just uses up `room_m`."""
    spare_m = room_m - speed * response_s / 2
    if spare_m <= 0:  # it must stand before the response time is over
        return -(speed**2) / (2 * room_m) if room_m > 0 else -np.inf
    half = brake * response_s / 2
    return float(((half**2 + 2 * brake * spare_m) ** 0.5 - half - speed) / response_s)
