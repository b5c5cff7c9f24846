import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from steadysight.safety.closed_loop import EGO, Driver, drive
from steadysight.safety.error_bounds import ErrorBounds
from steadysight.safety.phantoms import passing_share
from steadysight.safety.scenarios import SETTINGS, Scenario
from steadysight.safety.search import next_batch
from steadysight.simulation.mesh import Mesh, cuboid
from steadysight.simulation.moving import MovingWorld
from steadysight.simulation.ray_casting import RayCaster
from steadysight.simulation.sensors import Lidar

BOUNDS = ErrorBounds.read()


def middling(kind):
    return Scenario.of_shares(kind, "clear", 1, np.full(len(SETTINGS[kind]), 0.4))


def test_a_moving_world_casts_as_one_built_in_place():
    road, crate = (
        cuboid((0, 0, -2), (90, 90, 1), (0, 0, 0)),
        cuboid((0, 0, 0), (3, 1, 2), (1, 1, 1)),
    )
    box, world = np.array([9, 2, -0.5, 3, 1, 2, 0.7]), MovingWorld(road, [crate])
    world.place(np.array([5.0, 0, 0]), box[None])
    whole = RayCaster(
        Mesh.joined([replace(road, vertices=road.vertices - (5, 0, 0)), crate.placed(box)])
    )
    ours, theirs = (each.cast(np.zeros(3), Lidar().directions[::7]) for each in (world, whole))
    np.testing.assert_allclose(ours.range_m, theirs.range_m, atol=1e-3)
    np.testing.assert_array_equal(
        world.mesh.colours[ours.triangle], whole.mesh.colours[theirs.triangle]
    )


def test_rays_pass_an_empty_box_and_not_a_car(demo, frame):
    car = demo.labels().lidar_boxes(demo.calibration())[1]
    ghost = np.array([8, 0.5, -1, 4, 1.6, 1.5, 0])
    assert passing_share(car, frame.points) < 0.3 < 0.6 < passing_share(ghost, frame.points)


@pytest.mark.parametrize("kind", ["stopped-car", "object", "ghost"])
def test_the_defended_loop_stops_for_what_is_there_and_no_more(detector, kind):
    perfect, ours = (drive(middling(kind), Driver(BOUNDS, each, 0.1)) for each in (None, detector))
    assert (perfect.failed, ours.failed) == (False, False)
    assert ours.distance_m > 0.75 * perfect.distance_m


@pytest.fixture
def blind(detector, frame):
    result = detector(frame)
    names = ("boxes", "labels", "scores", "box_std", "obstacles")
    empty = replace(result, **{name: getattr(result, name)[:0] for name in names})
    return Driver(BOUNDS, lambda frame: empty)


def test_a_driver_that_reports_nothing_collides(blind):
    outcome = drive(middling("stopped-car"), blind)
    assert (outcome.collided, outcome.margin < 0) == (True, True)


def test_a_run_with_no_braking_still_tells_the_search_how_much_room_was_left(blind):
    scenario, own = middling("ghost"), EGO.dynamics
    speed, spare = scenario.settings["speed"], -drive(scenario, blind).excess_brake
    responded_m = speed * own.response_s + spare * own.response_s**2 / 2
    braked_m = (speed + spare * own.response_s) ** 2 / (2 * own.brake_min)
    room_m = BOUNDS.seen_m(1) - EGO.front_m - EGO.standstill_m
    assert responded_m + braked_m == pytest.approx(room_m, abs=0.01)


def test_the_search_beats_random_sampling_on_a_known_landscape():
    def lowest(guided, seed):
        tried = []
        while batch := next_batch(tried, 40, guided, tuple(SETTINGS), lambda _: True, seed):
            tried += [(each, np.abs(each.shares[:4] - 0.8).sum()) for each in batch]
        assert len(tried) == 40
        return min(margin for _, margin in tried)

    assert sum(lowest(True, seed) < lowest(False, seed) for seed in range(20)) >= 15


def test_a_failure_is_saved_drawn_and_replayed(cli, tmp_path):
    line = (
        "falsify",
        "--out",
        tmp_path,
        "--runs",
        1,
        "--against",
        "undefended",
        "--scenarios",
        "object",
        "--seed",
        3,
    )
    assert cli(*line)[0] == 0
    (failure,) = json.loads((tmp_path / "falsify.json").read_text())["subjects"]["undefended"][
        "failures"
    ]
    case = tmp_path / failure["file"]
    assert (failure["collided"], Image.open(case.with_suffix(".gif")).n_frames > 10) == (True, True)
    assert "data:image/gif" in (tmp_path / "report.html").read_text()
    written = case.stat().st_mtime_ns
    assert (cli(*line)[0], case.stat().st_mtime_ns, cli(*line, "--seed", 4)[0]) == (0, written, 1)
    assert (
        "the same as recorded" in cli("falsify", "--out", tmp_path / "again", "--replay", case)[1]
    )
