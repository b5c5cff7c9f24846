from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from steadysight.safety import rss
from steadysight.safety.envelope import DYNAMICS, Ego, safe_accelerations
from steadysight.safety.error_bounds import ErrorBounds
from steadysight.safety.error_measurement import Errors
from steadysight.safety.requirements import requirements
from steadysight.safety.tracks import Tracks
from steadysight.safety.world import world_at_risk
from steadysight.scene.health import Health

BOUNDS, HEALTHY = ErrorBounds.read(), Health("ok", "ok", True, (), 0.0, 0, 0)


def test_full_acceleration_is_safe_just_down_to_the_rss_distance():
    ego, speed, ahead = Ego(standstill_m=0), 15.0, 6.0
    needed_m = rss.longitudinal_distance_m(speed, ego.dynamics, ahead, DYNAMICS["Car"])
    most = []
    for gap_m in (needed_m + 0.01, needed_m - 0.5, 3):
        box = np.array([[ego.front_m + gap_m + 2, 0, 0, 4, 2, 1.2, 0]])
        tracks = Tracks.exact(box, np.array(["Car"]), np.array([[ahead, 0]]))
        most.append(safe_accelerations(world_at_risk(tracks, HEALTHY, 1, BOUNDS), speed, ego)[1])
    assert ego.dynamics.accel_max == most[0] > most[1] > most[2] == -ego.dynamics.brake_min


def random_tracks(rng):
    count = rng.integers(1, 5)
    boxes = rng.uniform([-5, -6, -1, 0.5, 0.5, 1, -3], [50, 6, 0, 5, 2, 2, 3], (count, 7))
    names = rng.choice(["Car", "Pedestrian", "Cyclist", "Obstacle", "Forklift"], count)
    tracks = Tracks.exact(boxes, names, rng.normal(0, (6, 0.7), (count, 2)))
    covariances = np.eye(4) * rng.uniform(0.01, 1, (count, 4, 1))
    return replace(tracks, box_std=rng.uniform(0.02, 0.3, (count, 7)), covariances=covariances)


def test_a_smaller_alpha_never_allows_more():
    rng, tightened = np.random.default_rng(0), 0
    for _ in range(400):
        tracks, speed = random_tracks(rng), rng.uniform(0, 20)
        alphas = np.sort(10 ** rng.uniform(-5, 0, 5))[::-1]
        most = [
            safe_accelerations(world_at_risk(tracks, HEALTHY, a, BOUNDS), speed)[1] for a in alphas
        ]
        assert all(finer <= coarser + 1e-9 for coarser, finer in pairwise(most))
        tightened += most[-1] < most[0] - 0.1
    assert tightened > 40


def test_what_is_allowed_is_safe_in_each_world_that_the_intervals_cover():
    rng = np.random.default_rng(1)
    for _ in range(200):
        tracks, speed = random_tracks(rng), rng.uniform(0, 20)
        world = world_at_risk(tracks, HEALTHY, 0.05, BOUNDS)
        for _ in range(3):
            parts = {}
            for name in ("low_edges_m", "high_edges_m", "velocities"):
                ends = getattr(world, name)
                parts[name] = np.repeat(rng.uniform(ends[..., :1], ends[..., 1:]), 2, -1)
            one = replace(
                world,
                classes=tuple(frozenset([rng.choice(sorted(c))]) for c in world.classes),
                **parts,
            )
            assert safe_accelerations(world, speed)[1] <= safe_accelerations(one, speed)[1] + 1e-9


def test_classes_widen_to_something_and_a_sick_sensor_sees_less():
    boxes = np.array([[20.0, 9, 0, 1, 1, 1, 0]] * 3)
    tracks = Tracks.exact(boxes, np.array(["Car", "Pedestrian", "Obstacle"]), np.zeros((3, 2)))
    names = [world_at_risk(tracks, HEALTHY, alpha, BOUNDS).names for alpha in (0.5, 0.05, 1e-4)]
    assert [each[0] for each in names] == ["Car", "Car", "Something"]
    assert (names[0][1], names[1][1], names[0][2]) == ("Pedestrian", "Road user", "Something")
    states = [HEALTHY, *(replace(HEALTHY, lidar=state) for state in ("degraded", "blind"))]
    most = [
        safe_accelerations(world_at_risk(tracks, each, 0.1, BOUNDS), 16.5)[1] for each in states
    ]
    assert most[0] > most[1] > most[2] == -5


def test_a_van_close_to_the_lane_is_passed_slowly():
    def most(left_m, speed):
        van = Tracks.exact(
            np.array([[4, left_m, 0, 5, 2, 2, 0]]), np.array(["Car"]), np.zeros((1, 2))
        )
        return safe_accelerations(world_at_risk(van, HEALTHY, 1, BOUNDS), speed)[1]

    assert most(-3, 12) < 0 < min(most(-3, 4), most(-6, 12))


def test_measured_bounds_cover_fresh_errors_at_their_level():
    rng, errors = np.random.default_rng(0), Errors(sightings=[(r, True) for r in range(60)])
    for quantity in ("position", "size", "yaw", "speed"):
        for number in range(500):
            errors.add(quantity, ("drive", number), rng.laplace(0, 0.3, 20), np.full(20, 0.3))
    bounds = errors.bounds()
    for alpha in (0.1, 0.01):
        assert np.exp(-bounds.width("speed", alpha)) == pytest.approx(alpha, rel=0.25)
    assert (bounds.caveat(0.01), "finer than" in bounds.caveat(0.001)) == (None, True)


def test_an_object_that_stays_in_view_does_not_drown_out_the_others():
    errors = Errors(sightings=[(5, True)])
    for quantity in ("position", "size", "yaw", "speed"):
        errors.add(quantity, ("drive", 0), np.zeros(1000), np.ones(1000))
        for number in range(1, 15):
            errors.add(quantity, ("drive", number), np.array([number]), np.ones(1))
    bounds = errors.bounds()
    assert [bounds.width("yaw", alpha) for alpha in (0.5, 0.1)] == pytest.approx([7, 13])


def test_the_speed_error_asked_for_uses_up_half_of_the_spare_lane(cli):
    ego = Ego()
    _, position, speed = requirements(14, 0.1, BOUNDS, ego)
    needed_m = rss.lateral_distance_m(0, ego.dynamics, speed.needed, DYNAMICS["Car"])
    assert needed_m + position.needed == pytest.approx(3.5 - 1.8)
    status, out, (warning,) = cli("envelope", "--speed", 30, "--alpha", 0.001)
    assert (status, "NOT MET" in out, "finer than the calibration data" in warning) == (
        0,
        True,
        True,
    )
