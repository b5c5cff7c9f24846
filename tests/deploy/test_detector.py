from dataclasses import replace

import numpy as np
import pytest

from steadysight import Calibration, Detector, Frame, InputError, open_dataset
from steadysight.scene.boxes import transform_boxes, transform_points
from steadysight.scene.overlap import iou_3d, iou_image
from steadysight.scene.projection import project_points
from steadysight.scene.segments import SEGMENT_CLASSES


def assert_same(ours, theirs, tolerance=1e-4):
    assert len(ours.boxes) == len(theirs.boxes) > 0
    np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=tolerance)
    np.testing.assert_allclose(ours.scores, theirs.scores, atol=tolerance)


def test_the_demos_objects_are_found(detector, frame, demo):
    result, labels = detector(frame), demo.labels()
    overlaps = iou_3d(labels.lidar_boxes(frame.calibration)[:, None], result.boxes[None])
    assert overlaps.max(1).min() > 0.5
    assert list(result.labels[overlaps.argmax(1)]) == list(labels.names)
    assert list(result.scores) == sorted(result.scores, reverse=True)
    assert result.health.ok


@pytest.mark.parametrize(
    "change",
    [
        lambda points: points.copy(),
        lambda points: np.random.default_rng(0).permutation(points),
        lambda points: points[:, :3],
        lambda points: points * (1, 1, 1, 255),
        lambda points: np.asfortranarray(points),
        lambda points: np.hstack([points, points]),
        lambda points: points * (1, 1, 1, np.nan),
    ],
    ids=[
        "again",
        "shuffled",
        "no intensity",
        "scaled float64",
        "by column",
        "more columns",
        "NaN intensity",
    ],
)
def test_what_must_not_matter(detector, frame, change):
    assert_same(detector(replace(frame, points=change(frame.points))), detector(frame))


def test_nan_and_infinite_points_are_dropped_and_counted(detector, frame):
    bad = [[np.nan] * 4, [10, np.inf, 0, 0], [10, 0, -np.inf, 0], [1e300, 0, 0, 0]]
    result = detector(replace(frame, points=np.vstack([bad, frame.points])))
    assert_same(result, detector(frame))
    assert result.health.dropped_points == 4


@pytest.mark.parametrize(
    "points",
    [np.zeros((0, 4), np.float32), np.full((99, 3), np.nan), np.zeros((9999, 3)), np.ones((1, 3))],
)
def test_a_blind_lidar_gives_no_boxes_and_says_so(frame, points):
    result = Detector(min_score=0.05)(replace(frame, points=points))
    assert result.boxes.shape == (0, 7)
    assert (result.health.ok, result.health.lidar) == (False, "blind")


def test_no_image_is_the_lidar_member(detector, frame):
    alone = detector(Frame(frame.points))
    assert_same(alone, Detector(member="lidar")(frame))
    assert (alone.health.ok, alone.health.camera, alone.camera) == (True, "absent", None)
    assert not alone.votes["early"].cast.any()
    assert detector(Frame(frame.points, frame.image)).health.camera == "uncalibrated"


def test_boxes_come_back_in_the_frame_of_the_points(detector, frame):
    pose = np.array([[0.0, -1, 0, 5], [1, 0, 0, -3], [0, 0, 1, 2], [0, 0, 0, 1]])
    camera = frame.calibration
    calibration = Calibration(
        camera.projection, camera.camera_from_lidar @ np.linalg.inv(pose), pose
    )
    moved = detector(Frame(transform_points(frame.points[:, :3], pose), frame.image, calibration))
    expected = transform_boxes(detector(frame).boxes, pose)
    assert iou_3d(expected[:, None], moved.boxes[None]).max(1).min() > 0.95


def test_a_large_image_gives_what_a_small_one_does(detector, data):
    frame = open_dataset(data / "kitti", "train")[5].frame()
    calibration = replace(
        frame.calibration, projection=frame.calibration.projection * [[3], [3], [1]]
    )
    large, small = (
        detector(Frame(frame.points, frame.image.repeat(3, 0).repeat(3, 1), calibration)),
        detector(frame),
    )
    assert large.health.camera == "ok"
    np.testing.assert_allclose(np.sort(large.scores), np.sort(small.scores), atol=0.05)
    assert iou_image(large.camera.boxes / 3, small.camera.boxes[0]).max() > 0.85


def test_cropping_to_the_camera_keeps_the_boxes_inside_its_view(detector, data):
    compared = 0
    for sample in open_dataset(data / "kitti_full"):
        frame = sample.frame()
        pixels, depth_m = project_points(frame.points[:, :3], frame.calibration.lidar_to_image)
        seen = (depth_m > 0) & ((pixels >= 0) & (pixels < sample.image_hw()[::-1])).all(1)
        full, cropped = (
            detector(frame).boxes,
            detector(replace(frame, points=frame.points[seen])).boxes,
        )
        for box in cropped[(np.abs(cropped[:, 1]) < 0.5 * cropped[:, 0]) & (cropped[:, 0] > 10)]:
            assert np.abs(full - box)[:, :6].max(1).min() < 0.05
            compared += 1
    assert compared >= 8


def test_the_camera_branch_sees_the_road_and_cars(detector, data):
    road, overlaps = [], []
    for sample in [s for s in open_dataset(data / "kitti", "train") if s.image_path][:15]:
        camera, labels = detector(sample.frame()).camera, sample.labels()
        road.append(
            camera.segmentation[-3, camera.segmentation.shape[1] // 2]
            == SEGMENT_CLASSES.index("road")
        )
        plain = labels.image_boxes[labels.named("Car") & (labels.occlusion == 0)]
        overlaps += list(iou_image(plain[:, None], camera.boxes[None]).max(1, initial=0))
    assert np.mean(road) > 0.7
    assert np.median(overlaps) > 0.7


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": "absent.onnx"}, "no such file"),
        ({"model": __file__}, "not a usable ONNX file"),
        ({"backend": "tpu"}, "unknown back end"),
        ({"min_score": 30}, "0 to 1"),
        ({"member": "radar"}, "unknown member"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        Detector(**settings)
