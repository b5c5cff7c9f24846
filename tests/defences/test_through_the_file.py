"""Each defence, as a user meets it: through the shipped ONNX file, on simulated streets."""

from dataclasses import replace

import numpy as np
import pytest

from steadysight import Detector, Frame, open_dataset
from steadysight.scene.boxes import points_inside
from steadysight.scene.overlap import footprint_intersection_m2
from steadysight.simulation.mesh import Mesh, cuboid
from steadysight.simulation.ray_casting import RayCaster
from steadysight.simulation.sensors import Lidar
from steadysight.simulation.spoofing import inject
from steadysight.simulation.street import ROAD_Z_M, street


def scan(road_users=(), extras=()):
    rng = np.random.default_rng(0)
    scene = street(list(road_users), rng)
    points = Lidar().scan(RayCaster(Mesh.joined([scene.mesh, *extras])), rng)
    return points[np.abs(points[:, 1]) < points[:, 0]], scene.boxes


def touching(boxes, x, y, side=1.0):
    return int(
        (footprint_intersection_m2(np.array([x, y, 0, side, side, 1, 0]), boxes) > 1e-3).sum()
    )


def test_the_ghost_is_rejected_and_stays_an_obstacle(detector, frame):
    result = detector(frame)
    assert [(r.label, r.reason) for r in result.rejected] == [("Car", "rays_pass_through")]
    assert touching(result.rejected[0].box[None], 19, 0.5)
    assert not touching(result.boxes, 19, 0.5)
    assert touching(result.obstacles, 19, 0.5, 4)


@pytest.mark.parametrize("yaw", [0, 0.8, 1.57, 3.14])
def test_a_real_car_close_ahead_is_accepted_and_is_no_obstacle(detector, yaw):
    result = detector(Frame(scan([("Car", 7.5, 0, yaw)])[0]))
    assert (touching(result.boxes, 7.5, 0), result.rejected) == (1, ())
    assert not touching(result.obstacles, 7.5, 0, 5)


def test_what_the_cut_on_scores_drops_becomes_an_obstacle():
    assert touching(Detector(min_score=1)(Frame(scan([("Car", 15, 0, 0)])[0])).obstacles, 15, 0, 4)


@pytest.mark.parametrize("grade", [0, 0.1, -0.06])
def test_a_low_crate_is_reported_and_a_hill_is_not(detector, grade):
    points, _ = scan(extras=[cuboid((22, 1, ROAD_Z_M + 0.16), (0.6, 0.6, 0.32), (0, 0, 0))])
    points[:, 2] += grade * (points[:, 0] - 15).clip(0)
    result = detector(Frame(points))
    reported = np.vstack([result.boxes, result.obstacles])
    on_road = reported[(np.abs(reported[:, 1]) < 8) & (reported[:, 0] < 40)]
    assert touching(on_road, 22, 1) == len(on_road) > 0


def test_snow_goes_and_a_far_pedestrian_stays(detector):
    points, boxes = scan([("Pedestrian", 45, 1, 0)])
    assert points_inside(points[:, :3], boxes[0]).sum() < 30
    rng = np.random.default_rng(1)
    flakes = rng.uniform([4, -2.5, -1.0], [12, 2.5, 0], (400, 3))
    result = detector(Frame(inject(points, flakes)))
    assert touching(np.vstack([result.boxes, result.obstacles]), 45, 1)
    assert result.health.lidar == "degraded"
    light = detector(Frame(inject(points, flakes[:60])))
    assert touching(light.obstacles, 8, 0, 9) <= 3


def test_a_wedge_is_flagged_where_it_is_and_a_cropped_sector_is_not(detector, frame):
    bearing_deg = np.degrees(np.arctan2(frame.points[:, 1], frame.points[:, 0]))
    health = detector(Frame(frame.points[(bearing_deg < 10) | (bearing_deg > 15)])).health
    assert not health.ok
    np.testing.assert_allclose(health.missing_wedges_deg, [(10, 15)], atol=0.5)
    assert detector(Frame(frame.points[bearing_deg < 10])).health.ok


def test_a_lidar_that_sees_only_nearby_is_degraded(detector, frame):
    assert detector(Frame(frame.points[frame.points[:, 0] < 10])).health.lidar == "degraded"


def test_a_scan_of_noise_is_degraded(detector):
    assert (
        detector(Frame(np.random.default_rng(0).uniform(-50, 50, (50_000, 3)))).health.lidar
        == "degraded"
    )


def test_ray_checks_are_off_where_the_origin_is_implausible(detector, frame):
    result = detector(Frame(frame.points + np.float32([0, 0, 1.73, 0])))
    assert (result.health.ray_checks, result.rejected) == (False, ())
    assert (result.labels == "Car").sum() >= 4


@pytest.mark.parametrize(
    ("fault", "image"),
    [
        ("black", np.zeros_like),
        ("white", lambda image: np.full_like(image, 255)),
        ("washed_out", lambda image: image // 10 + 180),
        ("noise", lambda image: np.random.default_rng(0).integers(0, 256, image.shape, np.uint8)),
    ],
)
def test_an_unhealthy_camera_loses_its_vote(detector, frame, fault, image):
    result = detector(replace(frame, image=image(frame.image)))
    assert (result.health.ok, result.health.camera) == (False, fault)
    assert not result.votes["late"].cast.any()
    np.testing.assert_array_equal(result.scores, detector(Frame(frame.points)).scores)


def test_a_mirrored_image_reads_as_misaligned(detector, data):
    frames = [s.frame() for s in open_dataset(data / "kitti", "train") if s.image_path][:30]
    states = [detector(replace(f, image=f.image[:, ::-1])).health.camera for f in frames]
    assert states.count("misaligned") >= 10
    assert [detector(f).health.camera for f in frames].count("ok") >= 29


def test_no_image_moves_the_lidars_vote_or_the_result_past_its_bound(frame):
    detector, rng = Detector(min_score=0.05), np.random.default_rng(0)
    alone = detector(Frame(frame.points))
    moved = []
    for shift in rng.integers(-12, 12, 6):
        result = detector(replace(frame, image=np.roll(frame.image, shift, 1)))
        lidar = result.votes["lidar"]
        rows = [
            np.flatnonzero((alone.boxes == box).all(1)) for box in lidar.boxes[lidar.scores > 0.5]
        ]
        assert [len(row) for row in rows] == [1] * len(rows)
        odds = result.scores / (1 - result.scores) * (1 - lidar.scores) / lidar.scores
        moved.append(np.abs(np.log(odds)).max())
        assert np.linalg.norm((result.boxes - lidar.boxes)[:, :3], axis=1).max() < 0.01
    assert 0 < max(moved) <= 0.41


def test_the_files_dropout_samples_really_differ(frame):
    first, again, other = (Detector(seed=seed)(frame) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.box_std, again.box_std)
    assert 0 < np.abs(np.sort(first.boxes[:, 0]) - np.sort(other.boxes[:, 0])).max() < 0.2
    assert (first.class_uncertainty > 0).all()  # the model's part is the samples' disagreement
    secret = Detector(seed="secret")
    assert len({secret(frame).scores.tobytes() for _ in range(4)}) > 1


def test_the_spread_grows_with_range(detector):
    def spread_m(x):  # over several poses, since which side shows matters as much as range
        results = [detector(Frame(scan([("Car", x, 2, yaw)])[0])) for yaw in np.arange(6) / 2]
        return np.mean([np.linalg.norm(result.box_std[0, :6]) for result in results])

    assert 0 < 1.2 * spread_m(12) < spread_m(50)
