import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from steadysight import Forecaster, InputError, Tracker, open_dataset
from steadysight.metrics.tracking import clear_mot
from steadysight.safety.clusters import clustered
from steadysight.scene.boxes import transform_boxes, transform_points
from steadysight.scene.poses import from_angles, pose_of

CAR = np.array([0, 0, -1, 4, 1.8, 1.5, 0.0])


@pytest.fixture
def seen(detector, frame):
    blank = detector(frame)

    def result(*places, obstacles=(), std=0.1):
        boxes = np.reshape([CAR + np.pad(xy, (0, 5)) for xy in places], (-1, 7))
        columns = np.reshape([[x, y, -1, 0.625, 0.625, 1, 0] for x, y in obstacles], (-1, 7))
        names, scores = np.full(len(boxes), "Car"), np.full(len(boxes), 0.9)
        spreads = np.full(boxes.shape, std)
        return replace(
            blank, boxes=boxes, labels=names, scores=scores, box_std=spreads, obstacles=columns
        )

    return result


@pytest.mark.parametrize("seed", range(4))
def test_velocity_is_over_the_ground_however_the_vehicle_turns(seen, seed):
    rng, tracker = np.random.default_rng(seed), Tracker()
    velocity, turn_rate, start = (
        np.array([rng.uniform(-12, 12), 0]),
        rng.uniform(-0.4, 0.4),
        rng.normal(0, 1e6, 3),
    )
    for time_s in np.cumsum(rng.uniform(0.05, 0.15, 40)):
        pose = pose_of(from_angles(0, 0, turn_rate * time_s), np.add(start, (8 * time_s, 0, 0)))
        world = CAR + np.pad(start + np.append((20, 3) + velocity * time_s, 0), (0, 4))
        result = replace(seen((0, 0)), boxes=transform_boxes(world[None], np.linalg.inv(pose)))
        tracks = tracker.update(result, time_s, pose)
        assert tracks.ids.tolist() == [0]
    np.testing.assert_allclose(pose[:2, :2] @ tracks.velocities[0], velocity, atol=0.05)
    history = tracker.histories(tracks.ids)[0]
    np.testing.assert_allclose(history[-1] - history[-11], tracks.velocities[0], atol=0.1)


@pytest.mark.parametrize(("wall", "speed"), [(True, 0), (False, 6)])
def test_a_glimpse_that_slides_along_a_wall_stands_and_a_lone_thing_moves(seen, wall, speed):
    tracker, whole = Tracker(), [(x, 10) for x in np.arange(10, 30, 0.625)]
    for step in range(6):
        columns = whole if wall and not step else [(15 + 0.6 * step, 10)]
        tracks = tracker.update(seen(obstacles=columns), step / 10, np.eye(4))
    assert tracks.velocities[tracks.held_s == 0, 0] == pytest.approx([speed], abs=1)


def test_a_thing_that_joins_a_wall_stands(seen):
    tracker = Tracker()
    for step in range(5):
        tracker.update(seen(obstacles=[(15 + 0.6 * step, 10)]), step / 10, np.eye(4))
    wall = seen(obstacles=[(x, 10) for x in np.arange(16.2, 30, 0.625)])
    tracks = tracker.update(wall, 0.5, np.eye(4))
    assert (tracks.held_s[0], abs(tracks.velocities).max()) == (0, 0)


def test_the_stated_covariance_is_that_of_the_errors(seen):
    rng, lengths = np.random.default_rng(0), []
    for _ in range(60):
        tracker, state = Tracker(), np.array([30.0, 0, 5, 0])
        for step in range(12):
            push = rng.normal(0, (3, 1.5))
            state += np.append(state[2:] * 0.1 + push * 0.005, push * 0.1)
            tracks = tracker.update(
                seen(state[:2] + rng.normal(0, 0.2, 2), std=0.2), step / 10, np.eye(4)
            )
        error = np.append(tracks.boxes[0, :2], tracks.velocities[0]) - state
        lengths.append(error @ np.linalg.solve(tracks.covariances[0], error))
    assert np.mean(lengths) == pytest.approx(4, abs=1)  # chi-squared, of four values


def test_what_vanishes_is_held_and_what_appears_close_by_is_flagged(seen):
    tracker = Tracker()
    for step in range(5):
        tracker.update(seen((10, 0)), step / 10, np.eye(4))
    tracks = tracker.update(seen((20, 0.2), (15, -7), (45, 15)), 0.5, np.eye(4))
    assert tracks.held_s.round(2).tolist() == [0.1, 0, 0, 0]
    assert tracks.sudden.tolist() == [False, False, True, False]  # hidden before; open; far
    assert 0 in tracker.update(seen(), 1.35, np.eye(4)).ids
    assert 0 not in tracker.update(seen(), 1.45, np.eye(4)).ids


def test_a_moving_obstacle_gets_an_identity_and_a_speed(seen):
    tracker = Tracker()
    for step in range(25):
        x = 15 + round(0.3 * step / 0.625) * 0.625
        tracks = tracker.update(seen(obstacles=[(x, 0), (x + 0.625, 0)]), step / 10, np.eye(4))
    assert (tracks.ids.tolist(), tracks.labels.tolist()) == ([0], ["Obstacle"])
    assert tracks.velocities[0, 0] == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("seed", range(5))
def test_every_column_lies_in_a_cluster_and_separate_things_stay_apart(seed):
    filled = np.kron(
        np.random.default_rng(seed).random((12, 12)) < 0.3, np.pad(np.ones((2, 2)), (0, 3))
    )
    xy = np.argwhere(filled) * 0.625 - 20
    boxes, tiled = clustered(np.hstack([xy, np.tile([0, 0.625, 0.625, 1, 0], (len(xy), 1))]), xy)
    assert (len(boxes), tiled.any()) == (ndimage.label(filled)[1], False)
    assert (abs(xy[:, None] - boxes[:, :2]) < boxes[:, 3:5] / 2).all(2).any(1).all()


def test_bad_times_gaps_and_missing_poses(seen):
    tracker, result = Tracker(), seen((10, 0))
    for step in range(3):
        tracker.update(seen((10 - step, 0)), step / 10, pose_of(np.eye(3), (step, 0, 0)))
    for time_s in (0.2, 0.1, np.nan):
        with pytest.raises(InputError, match="times must rise"):
            tracker.update(result, time_s)
    with pytest.warns(UserWarning, match="pose is missing"):
        tracks = tracker.update(seen((7, 0)), 0.3)
    np.testing.assert_allclose(tracks.velocities, 0, atol=1e-6)
    with pytest.warns(UserWarning, match="afresh after a gap"):
        assert tracker.update(result, 9).ids.tolist() == [1]
    assert not tracker.over_ground


def test_mota_against_a_worked_example(demo):
    truth = demo.labels().where(demo.labels().named("Car"))
    truth = replace(truth, ids=np.arange(4), truncation=np.zeros(4))
    astray = replace(
        truth, upright_boxes=truth.upright_boxes + np.outer([0, 0, 0, 9], np.eye(7)[0])
    )
    swapped = replace(truth, ids=np.array([1, 0, 2, 3]))
    score = clear_mot([truth] * 3, [truth, astray, swapped], "Car")
    assert score == {
        "mota": pytest.approx(100 * 8 / 12),
        "objects": 12,
        "misses": 1,
        "false": 1,
        "switches": 2,
    }


def test_kittis_poses_keep_parked_cars_still(data):
    for samples in (
        open_dataset(data / "kitti_tracking", "0001"),
        open_dataset(data / "kitti_raw"),
    ):
        places = []
        for sample in (samples[0], samples[8]):
            labels = sample.labels()
            world = transform_points(labels.lidar_boxes(sample.calibration())[:, :3], sample.pose())
            places.append({n: xyz for n, xyz in zip(labels.ids, world, strict=True) if n >= 0})
        moves = [np.linalg.norm(places[0][n] - places[1][n]) for n in places[0].keys() & places[1]]
        assert np.median(moves) < 0.4 < 5 < np.linalg.norm(samples[8].pose() - samples[0].pose())


def test_track_writes_kittis_format(cli, data, tmp_path):
    status, out, _ = cli(
        "track",
        data / "kitti_tracking",
        "--sequence",
        "0001",
        "--out",
        tmp_path,
        "--format",
        "kitti",
    )
    rows = [line.split() for line in (tmp_path / "0001.txt").read_text().splitlines()]
    assert (status, {len(row) for row in rows}, rows[-1][0]) == (0, {18}, "50")
    assert float(out.partition("Car: MOTA ")[2].split()[0]) > 75


def test_a_folder_of_scans_is_tracked_and_forecast(cli, tmp_path, frame):
    for number in range(12):
        np.save(tmp_path / f"{number}.npy", frame.points)  # 10 and 11 come last, as a person counts
    (tmp_path / "times.txt").write_text("".join(f"{n} {n / 10}\n" for n in range(12)))
    status, out, _ = cli("track", tmp_path, "--out", tmp_path / "out", "--forecast")
    last = json.loads(next(tmp_path.glob("out/*.jsonl")).read_text().splitlines()[-1])
    assert (status, last["frame"], "no poses" in out) == (0, "11", True)
    assert np.shape(last["forecast"]["futures"]) == (len(last["forecast"]["ids"]), 6, 30, 2)
    assert np.ptp(last["forecast"]["best_guess"], axis=1).max() < 3


def test_a_steady_car_is_forecast_to_go_on():
    history = np.array([[5.0, -3]]) + np.outer(np.arange(-19, 1), [0.6, 0.8])
    history[:8] = np.nan
    forecast = Forecaster()(history[None])
    assert np.linalg.norm(forecast.best_guess[0, -1] - (23, 21)) < 4
    assert forecast.weights.sum() == pytest.approx(1)
    assert Forecaster()(np.zeros((0, 20, 2))).futures.shape == (0, 6, 30, 2)
