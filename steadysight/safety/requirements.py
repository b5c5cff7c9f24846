"""What perception must deliver at a speed and a risk level, beside what it was measured to."""

from typing import NamedTuple

from steadysight.safety import rss
from steadysight.safety.envelope import DYNAMICS, Ego
from steadysight.safety.error_bounds import ErrorBounds
from steadysight.scene.errors import InputError

_LANE_M, _CAR_WIDTH_M = 3.5, 1.8


class Requirement(NamedTuple):
    what: str
    unit: str
    needed: float
    measured: float
    met: bool


def requirements(speed: float, alpha: float, bounds: ErrorBounds, ego: Ego) -> list[Requirement]:
    """Range: to stop for a standing thing. Errors: to pass a car in the next lane unhindered.

    The room beside that car, less RSS's own distance, goes half to each error.
    """
    if not 0 <= speed <= 70:
        raise InputError(f"speed must be from 0 to 70 m/s, not {speed}")
    own, car = ego.dynamics, DYNAMICS["Car"]
    error = {name: bounds.width(name, alpha) * spread for name, spread in bounds.spreads.items()}
    edge_m = error["position"] + error["size"] / 2
    range_m = float(rss.stopping_m(speed, own)) + ego.front_m + ego.standstill_m + edge_m
    spare_m = (
        float(_LANE_M - (ego.width_m + _CAR_WIDTH_M) / 2 - rss.lateral_distance_m(0, own, 0, car))
        / 2
    )
    # The drift that uses up that room, from RSS's lateral distance solved for the speed.
    brake, response_s, push = car.lateral_brake_min, car.response_s, car.lateral_accel_max
    room_m = spare_m + rss.travel_m(0, response_s, push, brake) + push * response_s**2 / 2
    drift = ((brake * response_s) ** 2 + 2 * brake * room_m) ** 0.5 - (brake + push) * response_s
    return [
        Requirement(
            "range, at least", "m", range_m, bounds.seen_m(alpha), bounds.seen_m(alpha) >= range_m
        ),
        Requirement("position error, at most", "m", spare_m, edge_m, edge_m <= spare_m),
        Requirement("speed error, at most", "m/s", drift, error["speed"], error["speed"] <= drift),
    ]
