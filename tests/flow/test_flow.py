import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.flow import end_point_error, real_pairs
from steadysight import FlowEstimator, InputError, open_dataset
from steadysight.flow import patch as attack
from steadysight.flow.ego_flow import consecutive, expected_flow, raises_alarm
from steadysight.flow.estimator import classical
from steadysight.flow.networks import warped
from steadysight.flow.training import _made_up
from steadysight.scene.poses import pose_of
from steadysight.scene.projection import project_points

NOTHING_MOVES = np.zeros((0, 7))


@pytest.fixture(scope="module")
def flow():
    return FlowEstimator()


@pytest.fixture(scope="module")
def pair(data):
    return next(consecutive(open_dataset(data / "kitti_raw")))


@pytest.mark.parametrize("shift", [(0, 0), (3, -1), (-37, 9)])
def test_a_known_shift_is_found_at_any_size(flow, pair, shift):
    image = pair[0].image()[:301, :611]
    found = flow(image, np.roll(image, shift[::-1], (0, 1)))[40:-40, 60:-60]
    assert np.median(np.linalg.norm(found - shift, axis=2)) < (0.4 if any(shift) else 1e-3)
    with pytest.raises(InputError, match="one size"):
        flow(image, image[1:])


def test_real_flow_is_about_as_good_as_opencvs(flow, data):
    pair = real_pairs(data)[0]
    assert end_point_error(flow, *pair) < 1.5 * end_point_error(classical, *pair)


def test_made_up_motion_is_labelled_truly(pair):
    image = torch.tensor(pair[0].image()[None, None, ..., 1])
    for seed in range(5):
        first, second, right, down, _ = _made_up([image] * 2, np.random.default_rng(seed)).split(
            1, 1
        )
        error = (warped(second, torch.cat([right, down], 1)) - first).abs()
        assert error[..., 30:-30, 30:-30].median() < 0.01


def test_driving_forward_gives_the_closed_form(frame):
    xyz = np.array([[20.0, -4, -1], [10, 3, 0.5]])
    pixels, flow, warp = expected_flow(
        replace(frame, points=xyz), xyz - (1, 0, 0), pose_of(np.eye(3), (-1, 0, 0)), NOTHING_MOVES
    )
    np.testing.assert_allclose(flow, -720 * xyz[:, 1:] * (1 / (xyz[:, :1] - 1) - 1 / xyz[:, :1]))
    now, then = (
        project_points(np.array([[x, 5.0, 2]]), frame.calibration.lidar_to_image)[0][0]
        for x in (30, 29)
    )
    np.testing.assert_allclose((warp @ [*now, 1])[:2] / (warp @ [*now, 1])[2], then, atol=0.1)
    boxed = expected_flow(
        replace(frame, points=xyz), xyz, np.eye(4), np.array([[20, -4, -1, 4, 2, 2, 0]])
    )
    moved = expected_flow(replace(frame, points=xyz), xyz * [[1.05], [1]], np.eye(4), NOTHING_MOVES)
    assert boxed.pixels.tolist() == moved.pixels.tolist() == pixels[1:].tolist()


@pytest.mark.parametrize(("top", "shift_px"), [(10, 0), (270, 0), (270, 9)])
def test_the_alarm_tells_a_patch_from_a_clean_pair(flow, pair, top, shift_px):
    """Above the LiDAR's beams; on the road; and moving there as the road does not."""
    (now, then, motion), rng = pair, np.random.default_rng(0)
    expected = expected_flow(now.frame(), then.frame().points, motion, now.boxes().boxes)
    images = [now.image().copy(), then.image().copy()]
    assert not raises_alarm(flow(*images), expected, *images)
    patch = rng.choice([20, 235], (23, 23, 1)).repeat(3, 0).repeat(3, 1)
    for image, left in zip(images, (300, 300 + shift_px), strict=True):
        image[top : top + 69, left : left + 69] = patch + rng.normal(0, 2, (69, 69, 3))
    assert raises_alarm(flow(*images), expected, *images)


class Toy(torch.nn.Module):
    """Someone else's model. It sees motion to the right, less how red the whole picture is."""

    def __init__(self):
        super().__init__()
        self.red = torch.nn.Conv2d(3, 1, 1).requires_grad_(False)
        self.red.weight[:], self.red.bias[:] = torch.tensor([1.0, -1, 0])[:, None, None], 0

    def forward(self, first, second):
        right = (0.05 - 300 * self.red(first).relu().mean()).expand_as(first[:, :1])
        return torch.cat([right, right * 0 + 0.05], 1)


def test_the_patch_reverses_any_models_flow_and_is_under_one_percent():
    grey, model = np.full((192, 320, 3), 128, np.uint8), Toy()
    patch = attack.fit_patch(model, [(grey, grey)], 25)
    first, second, covered = attack.patched(grey, grey, patch, np.random.default_rng(0))
    assert 0.007 < covered.mean() < 0.01
    assert ((first != grey).any(2) <= covered).all()
    assert attack.on_arrays(model)(first, second)[..., 0].max() < -0.5
    still = attack.zero_flow(model, grey, patch)
    assert (still.clean_px < 0.1 < still.patched_px, still.layers["red"][0]) == (True, 0)
    assert still.layers["red"][1] > 0


@pytest.mark.parametrize("kind", ["pyramid", "encoder-decoder"])
def test_each_kind_trains_exports_and_is_attacked(cli, data, tmp_path, kind):
    source = data / "kitti_raw"
    assert cli("flow", "train", source, "--kind", kind, "--steps", 2, "--out", tmp_path)[0] == 0
    more = ("--model", tmp_path / "model.onnx", "--steps", 1, "--pairs", 1, "--out", tmp_path)
    assert cli("flow", "attack", source, "--fit-on", source, *more)[0] == 0
    still = json.loads((tmp_path / "flow.json").read_text())["zero_flow"]
    assert (still["clean_px"] < 0.01, len(still["layers"]) > 5) == (kind == "pyramid", True)
