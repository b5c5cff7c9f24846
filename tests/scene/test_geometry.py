import numpy as np
import pytest
import shapely
import torch
from shapely import affinity

from steadysight.scene.boxes import (
    corners,
    from_box_frame,
    points_inside,
    to_box_frame,
    transform_boxes,
)
from steadysight.scene.overlap import footprint_intersection_m2, iou_3d, iou_image
from steadysight.scene.projection import project_boxes


def random_boxes(seed, count=400):
    return np.random.default_rng(seed).uniform(
        [-2, -2, -1, 0.2, 0.2, 0.5, -7], [2, 2, 1, 5, 3, 2, 7], (count, 7)
    )


def polygon(box):
    x, y, _, length, width, _, yaw = box
    rectangle = shapely.box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)
    return affinity.rotate(rectangle, yaw, use_radians=True)


@pytest.mark.parametrize("aligned", [False, True])
def test_footprints_agree_with_shapely(aligned):
    a, b = random_boxes(0), random_boxes(1)
    if aligned:  # shared edges and right angles are where clipping code fails
        a, b = (np.ceil(boxes) * [1, 1, 1, 1, 1, 1, np.pi / 2] for boxes in (a, b))
    expected = [
        shapely.intersection(polygon(p), polygon(q), grid_size=1e-9).area
        for p, q in zip(a, b, strict=True)
    ]
    np.testing.assert_allclose(footprint_intersection_m2(a, b), expected, atol=1e-6)
    in_graph = footprint_intersection_m2(torch.tensor(a).float(), torch.tensor(b).float(), torch)
    np.testing.assert_allclose(in_graph, expected, atol=1e-4)


def test_closed_forms():
    boxes = random_boxes(2)
    np.testing.assert_allclose(iou_3d(boxes, boxes), 1, atol=1e-6)
    raised = boxes.copy()
    raised[:, 2] += boxes[:, 5] / 2
    np.testing.assert_allclose(iou_3d(boxes, raised), 1 / 3, atol=1e-6)
    assert iou_image(np.array([0, 0, 2, 2]), np.array([1, 1, 3, 3])) == pytest.approx(1 / 7)


def test_yaw_is_anticlockwise_from_x():
    box = np.array([10, 0, 0, 4, 1, 1, np.pi / 4])
    assert points_inside(np.array([[11, 1, 0], [11, -1, 0]]), box).tolist() == [True, False]


def test_box_frame_round_trip():
    boxes, xyz = random_boxes(3), np.random.default_rng(4).normal(size=(400, 5, 3))
    np.testing.assert_allclose(from_box_frame(to_box_frame(xyz, boxes), boxes), xyz, atol=1e-9)


def test_moving_a_box_moves_its_corners():
    boxes, (cos, sin) = random_boxes(5), (np.cos(2.2), np.sin(2.2))
    pose = np.array([[cos, -sin, 0, 3], [sin, cos, 0, -1], [0, 0, 1, 2], [0, 0, 0, 1]])
    expected = corners(boxes) @ pose[:3, :3].T + pose[:3, 3]
    np.testing.assert_allclose(corners(transform_boxes(boxes, pose)), expected, atol=1e-9)


def test_projection_follows_the_pinhole_and_drops_what_is_behind():
    matrix = np.array([[500, -100, 0, 0], [200, 0, -100, 0], [1, 0, 0, 0]], float)
    boxes = np.array([[11, 0, 0, 2, 2, 4, 0], [-11, 0, 0, 2, 2, 4, 0]], float)
    np.testing.assert_allclose(project_boxes(boxes, matrix), [[490, 180, 510, 220], [0, 0, 0, 0]])
