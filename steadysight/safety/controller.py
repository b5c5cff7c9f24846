"""A reference controller that keeps its lane and stays inside the RSS envelope."""

from dataclasses import replace

from steadysight.safety.envelope import Ego, limits_in
from steadysight.safety.world import World

_GENTLE_RESPONSE_S, _GENTLE_PLAN, _GENTLE_BRAKE = 0.5, 3.0, 3.5
_SPARE_AHEAD_M, _SPARE_ASIDE_M = 1.0, 0.2
_CRUISE_GAIN = 2.0  # per second


def rss_limit(world: World, speed: float, ego: Ego) -> float:
    """The most acceleration that RSS allows, whether or not the vehicle could reach it."""
    own = ego.dynamics
    return limits_in(world, ego).most_acceleration(speed, own.response_s, own.brake_min)


def acceleration(limit: float, doubted: World, speed: float, cruise: float, ego: Ego) -> float:
    """It slows early and gently for all in `doubted`, and as hard as RSS's `limit` asks."""
    own = ego.dynamics
    roomy = replace(
        ego,
        standstill_m=ego.standstill_m + _SPARE_AHEAD_M,
        width_m=ego.width_m + 2 * _SPARE_ASIDE_M,
    )
    gentle = limits_in(doubted, roomy).most_acceleration(speed, _GENTLE_RESPONSE_S, _GENTLE_PLAN)
    wanted = min(_CRUISE_GAIN * (cruise - speed), max(gentle, -_GENTLE_BRAKE), limit, own.accel_max)
    return float(max(wanted, -own.brake_max))
