import numpy as np
import pytest
import torch

from steadysight import InputError
from steadysight.lidar.grid import Grid
from steadysight.lidar.levelling import fit_ground
from steadysight.lidar.neighbourhoods import (
    MARGIN_M,
    Neighbourhoods,
    gather_points,
    pool_points,
    rank_points,
)
from steadysight.lidar.occupancy import Voxels
from steadysight.lidar.refiner import apply_correction, correction_to, view_of
from steadysight.scene.boxes import points_inside, wrap_angle


def rows(xyz):
    return torch.tensor(np.array(xyz).T, dtype=torch.float32)


@pytest.mark.parametrize("slices", [8, 96])
def test_occupancy_and_extremes_agree_with_a_histogram(slices):
    voxels = Voxels((0, -4, 0), (1, 0.5, 1), (8, 16, slices))
    xyz = (
        np.random.default_rng(0)
        .uniform([-2, -6, -2], [10, 6, slices + 2], (900, 3))
        .astype(np.float32)
    )
    xyz = np.vstack([xyz, [[3.5, 0.2, z + 0.5] for z in range(slices)]])  # a full column
    expected = np.histogramdd(xyz, voxels.counts, [(0, 8), (-4, 4), (0, slices)])[0] > 0
    expected[0, 0, 0] = False
    np.testing.assert_array_equal(voxels.occupancy(rows(xyz)).permute(1, 2, 0), expected)
    lowest, highest, _ = voxels.extremes(voxels.position(rows(xyz)))
    np.testing.assert_array_equal(highest, np.where(expected, np.arange(slices), -1).max(2))
    np.testing.assert_array_equal(lowest, np.where(expected, np.arange(slices), slices).min(2))


@pytest.mark.parametrize("seed", range(6))
def test_the_ground_is_found_at_any_height_and_tilt(frame, seed):
    a, b, c = np.random.default_rng(seed).uniform([-0.05, -0.05, -3], [0.05, 0.05, 3])
    xyz = frame.points[:, :3].copy()
    xyz[:, 2] += a * xyz[:, 0] + b * xyz[:, 1] + c
    fitted = fit_ground(rows(xyz)).numpy()
    for x, y in ((10, 0), (30, 4)):
        assert fitted @ (x, y, 1) == pytest.approx(a * x + b * y + c - 1.73, abs=0.1)


def test_a_range_is_refused_with_the_nearest_that_fits():
    with pytest.raises(InputError, match=r"nearest that it can is 0 70 -40 42\.5"):
        Grid(0, 69.12, -39.68, 42)
    assert Grid(0, 70, -40, 42.5).shape == (224, 264)


def test_pooling_changes_no_neighbourhood(frame, demo):
    boxes = torch.tensor(demo.labels().lidar_boxes(demo.calibration()), dtype=torch.float32)
    xyz = rows(frame.points[:, :3] + (0, 0, 1.73))
    ranks = rank_points(xyz, xyz[2], torch.full((3,), 0.5))
    direct = gather_points(xyz, ranks, boxes, 128)
    pooled = gather_points(*pool_points(xyz, ranks, boxes, Grid()), boxes, 128)
    torch.testing.assert_close(pooled.xyz, direct.xyz)
    roomy = boxes.numpy() + np.array([0, 0, 0, 2 * MARGIN_M[0], 2 * MARGIN_M[1], 50, 0])
    np.testing.assert_array_equal(
        direct.counts, points_inside(xyz.T.numpy(), roomy).sum(1).clip(max=128)
    )
    assert points_inside(direct.xyz.numpy(), roomy, 1e-3).all()


def test_a_correction_leads_to_its_target_from_any_quadrant():
    rng = np.random.default_rng(0)
    boxes = torch.tensor(rng.uniform([-30, -30, 0, 1, 1, 1, -4], [30, 30, 1, 4, 2, 2, 4], (200, 7)))
    targets = boxes + torch.tensor(rng.normal(0, [0.3] * 3 + [0.1] * 3 + [3], (200, 7)))
    view = view_of(boxes, Neighbourhoods(boxes[:, None, :3], torch.ones(200)))
    correction, forward = correction_to(view, targets)
    reached = apply_correction(view, correction)
    reached[:, 6] += np.pi * (forward != (view.mirror[:, 0] > 0))
    torch.testing.assert_close(reached[:, :6], targets[:, :6])
    assert wrap_angle((reached - targets)[:, 6].numpy()) == pytest.approx(0, abs=1e-5)
