import ad_rss
import numpy as np
import pytest
from ad_rss import physics

from steadysight.safety import rss


def random_dynamics(rng):
    brake = rng.uniform(2, 6)
    return rss.Dynamics(
        rng.uniform(0.1, 2),
        rng.uniform(0.5, 4),
        brake,
        brake + rng.uniform(0, 4),
        *rng.uniform(0.1, 1, 3),
    )


def their_state(who, along, across):
    state = ad_rss.rss.core.RelativeObjectState()
    state.object_type = ad_rss.rss.world.ObjectType.OtherVehicle
    dynamics, velocity = state.dynamics, state.structured_object_state.velocity
    dynamics.response_time = physics.Duration(who.response_s)
    dynamics.lateral_fluctuation_margin = physics.Distance(who.lateral_margin_m)
    for part, name, value in [
        (dynamics.alpha_lon, "accel_max", who.accel_max),
        (dynamics.alpha_lon, "brake_max", -who.brake_max),
        (dynamics.alpha_lon, "brake_min", -who.brake_min),
        (dynamics.alpha_lon, "brake_min_correct", -who.brake_min),
        (dynamics.alpha_lat, "accel_max", who.lateral_accel_max),
        (dynamics.alpha_lat, "brake_min", -who.lateral_brake_min),
    ]:
        setattr(part, name, physics.Acceleration(value))
    # These must be valid, though the three formulas do not read them.
    unused = (dynamics.unstructured_settings, state.unstructured_object_state)
    for part in (*unused, unused[1].dimension, unused[1].center_point):
        for name in dir(part):
            if str(value := getattr(part, name)) == "nan":
                setattr(part, name, type(value)(0.1))
    unused[1].speed_range.minimum, unused[1].speed_range.maximum = map(physics.Speed, (0.0, 1.0))
    state.structured_object_state.distance_to_enter_intersection = physics.Distance(1000.0)
    state.structured_object_state.distance_to_leave_intersection = physics.Distance(1000.0)
    velocity.speed_lon_min = velocity.speed_lon_max = physics.Speed(along)
    velocity.speed_lat_min = velocity.speed_lat_max = physics.Speed(across)
    return state


def test_exact_distances_are_ad_rsss():
    formulas, rng = ad_rss.rss.structured, np.random.default_rng(0)

    def theirs(formula, first, second):
        distance = physics.Distance(0.0)
        assert formula(first, second, distance)
        return pytest.approx(distance.mDistance, abs=5e-3)

    for _ in range(300):
        ego, other = random_dynamics(rng), random_dynamics(rng)
        (speed, other_speed), (right, other_right) = rng.uniform(0, 35, 2), rng.uniform(-3, 3, 2)
        ours, them = their_state(ego, speed, right), their_state(other, other_speed, other_right)
        assert rss.longitudinal_distance_m(speed, ego, other_speed, other) == theirs(
            formulas.calculateSafeLongitudinalDistanceSameDirection, them, ours
        )
        assert rss.longitudinal_distance_m(speed, ego, -other_speed, other) == theirs(
            formulas.calculateSafeLongitudinalDistanceOppositeDirection, ours, them
        )
        assert rss.lateral_distance_m(right, ego, -other_right, other) == theirs(
            formulas.calculateSafeLateralDistance, ours, them
        )
