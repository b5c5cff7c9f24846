import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from steadysight import Camera, InputError, Rig, read_rig
from steadysight.data.rig_file import format_rig
from steadysight.scene.boxes import count_inside, points_inside, transform_boxes, transform_points
from steadysight.scene.poses import from_angles, from_quaternion, pose_of, to_angles
from steadysight.scene.projection import project_points

K = np.array([[300.0, 0, 320], [0, 310, 240], [0, 0, 1]])


@pytest.mark.parametrize("seed", range(20))
def test_rotations_agree_with_scipy(seed):
    rotation = Rotation.random(rng=seed) if seed else Rotation.from_euler("xyz", [0, np.pi / 2, 1])
    matrix = rotation.as_matrix()
    np.testing.assert_allclose(
        from_quaternion(3 * np.roll(rotation.as_quat(), 1)), matrix, atol=1e-9
    )
    np.testing.assert_allclose(from_angles(*to_angles(matrix)), matrix, atol=1e-7)
    np.testing.assert_allclose(
        Rotation.from_euler("xyz", to_angles(matrix)).as_matrix(), matrix, atol=1e-7
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_rig_survives_its_file(tmp_path, seed):
    rng = np.random.default_rng(seed)
    mounting, placed = (
        pose_of(Rotation.random(rng=rng).as_matrix(), rng.normal(size=3)) for _ in "ab"
    )
    camera = Camera(K, placed, tuple(rng.normal(0, 0.1, 4)), "fisheye", (640, 480))
    rig = Rig(mounting, ["lidar", "vehicle"][seed % 2], {"left 1": camera}, 0.001, 6, (-60.0, 60.0))
    (tmp_path / "rig.json").write_text(format_rig(rig))
    again = read_rig(tmp_path / "rig.json")
    np.testing.assert_allclose(again.points_from_sensor, rig.points_from_sensor, atol=1e-8)
    assert format_rig(again) == format_rig(rig)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"lidar": {"yaw": 90}}, "unknown key 'yaw'"),
        ({"lidar": {"position_m": [1, 2]}}, "position_m of lidar must be 3"),
        ({"lidar": {"points_frame": "vehicle"}}, "need the LiDAR's position_m"),
        ({"format_version": 2}, "format 2"),
        ({"cameras": {"../a": {}}}, "a camera's name"),
        ({"cameras": {"a": {"intrinsics": K.tolist()}}}, "lacks camera_from_lidar"),
        (
            {
                "cameras": {
                    "a": {"intrinsics": K.T.tolist(), "camera_from_lidar": np.eye(4).tolist()}
                }
            },
            "fx",
        ),
        ([], "JSON object"),
    ],
)
def test_a_wrong_rig_file_names_its_fault(tmp_path, document, cause):
    (tmp_path / "rig.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"rig.json: .*{cause}"):
        read_rig(tmp_path / "rig.json")


@pytest.mark.parametrize("angles", [(0, 0, 45), (0, 0, 90), (0, 0, 180), (180, 0, 30)])
def test_a_turned_sensor_gives_the_same_boxes_turned(detector, frame, angles):
    mounting = pose_of(from_angles(*np.radians(angles)))
    points = transform_points(frame.points[:, :3], np.linalg.inv(mounting)) * 1000
    turned = detector(Rig(mounting, metres_per_unit=0.001).frame(points))
    plain = detector(replace(frame, image=None))
    np.testing.assert_allclose(transform_boxes(turned.boxes, mounting), plain.boxes, atol=0.03)
    assert len(plain.boxes) > 5


@pytest.mark.parametrize("lens", ["pinhole", "fisheye"])
def test_a_spot_seen_through_a_lens_is_put_where_a_pinhole_would_see_it(lens):
    spot, distortion = np.array([[0.7, 0.45, 1.0]]), (-0.2, 0.03, 0.0, 0.0)
    project = cv2.fisheye.projectPoints if lens == "fisheye" else cv2.projectPoints
    column, row = (
        project(spot[None], np.zeros(3), np.zeros(3), K, np.array(distortion))[0].ravel().round()
    )
    image = cv2.circle(
        np.zeros((480, 640, 3), np.uint8), (int(column), int(row)), 3, (255,) * 3, -1
    )
    frame = Rig(cameras={"a": Camera(K, np.eye(4), distortion, lens)}).frame(spot, {"a": image})
    expected = project_points(spot, frame.calibration.lidar_to_image)[0][0]
    assert np.hypot(*(expected - (column, row))) > 20
    np.testing.assert_allclose(
        np.argwhere(frame.image[..., 0] > 99).mean(0)[::-1], expected, atol=2
    )


def test_counting_by_strips_misses_no_point():
    rng = np.random.default_rng(0)
    points, boxes = rng.uniform(-9, 9, (5000, 3)), rng.uniform([-8] * 3 + [1] * 4, 8, (30, 7))
    np.testing.assert_array_equal(count_inside(points, boxes), points_inside(points, boxes).sum(1))


def test_repeated_points_change_no_box(detector, frame):
    twice = detector(replace(frame, points=np.tile(frame.points, (2, 1))))
    np.testing.assert_allclose(twice.boxes[:, :6], detector(frame).boxes[:, :6], atol=0.02)
