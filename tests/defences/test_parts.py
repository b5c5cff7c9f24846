import numpy as np
import pytest
import torch

from steadysight.defences.image_purification import Warp, compress, resample, suppress_patches
from steadysight.defences.mc_dropout import class_uncertainty
from steadysight.defences.range_image import COLUMN_DEG, RangeImage
from steadysight.defences.ray_geometry import ray_shares, rejections
from steadysight.defences.voting import MAX_LOGIT_SHIFT, Opinions, Vote, doubt
from steadysight.lidar.grid import Grid
from steadysight.lidar.scan import Scan
from steadysight.scene.boxes import points_inside
from steadysight.scene.result import REJECTION_REASONS


def rays_of(xyz, grid=None):
    return RangeImage(
        Scan.levelled(torch.tensor(xyz.T, dtype=torch.float32)), (grid or Grid()).bearings_deg
    )


def test_bearings_follow_the_arctangent():
    xyz = np.random.default_rng(0).normal(0, 20, (2000, 3))
    bearing_deg = rays_of(xyz, Grid(-40, 40, -40, 40)).position[0].numpy() * COLUMN_DEG - 180
    np.testing.assert_allclose(bearing_deg, np.degrees(np.arctan2(xyz[:, 1], xyz[:, 0])), atol=0.3)


def test_each_reason_for_a_rejection(frame, demo):
    xyz, real = frame.points[:, :3], demo.labels().lidar_boxes(demo.calibration())
    imagined = np.array([[9, 3, -1, 4, 1.7, 1.5, 0], [9, 3, -0.85, 0.8, 0.6, 1.75, 0]])
    boxes = torch.tensor(np.vstack([imagined, real]), dtype=torch.float32)

    def reasons(xyz):
        return [
            (None, *REJECTION_REASONS)[int(n)] for n in rejections(ray_shares(boxes, rays_of(xyz)))
        ]

    assert reasons(xyz) == ["rays_pass_through", "no_shadow"] + [None] * len(real)
    erased = points_inside(xyz, real[1], 0.2) & (np.random.default_rng(0).random(len(xyz)) > 0.01)
    assert reasons(xyz[~erased])[3] == "too_few_points"


def test_a_screaming_camera_cannot_veto_a_confident_box():
    evidence = torch.tensor([[np.log(0.85 / 0.15), 0, 0, 0, 0]], dtype=torch.float32)
    scream = Opinions(
        torch.full((2, 1), -1e6),
        torch.full((2, 1, 7), 1e6),
        torch.full((2, 1, 7), -1e6),
        torch.ones(1),
    )
    ballot = Vote()(evidence, torch.ones(1, 7), scream, True)
    shifts = (ballot.logits - ballot.logits[0]).flatten().tolist()
    assert shifts == pytest.approx([0, -MAX_LOGIT_SHIFT, -MAX_LOGIT_SHIFT, -0.4], abs=1e-4)
    assert ballot.logits[3].sigmoid() > 0.3
    assert doubt(ballot) > 1 - ballot.logits[3].sigmoid()
    assert ballot.corrections.max() <= 0.15 + 1e-6
    assert ballot.corrections[3].max() <= 0.006 + 1e-6


def test_class_uncertainty_tells_disagreement_from_doubt():
    chances = torch.tensor([[[1, 0], [0.5, 0.5]], [[0, 1], [0.5, 0.5]]])
    np.testing.assert_allclose(class_uncertainty(chances), np.eye(2) * np.log(2), atol=1e-6)


@pytest.fixture
def rgb(frame):
    return torch.tensor(frame.image[:352, :640]).permute(2, 0, 1)[None].float()


def test_compression_keeps_the_picture_and_drops_faint_detail(rgb):
    assert (compress(rgb) - rgb).abs().mean() < 3
    flat = torch.full_like(rgb, 120)
    speckled = flat + 3 * torch.randn(rgb.shape, generator=torch.Generator().manual_seed(0)).sign()
    assert (compress(speckled) - compress(flat)).abs().mean() < 1


def test_only_the_patch_is_faded(rgb):
    patched = rgb.clone()
    patched[..., 96:160, 96:160] = 255 * torch.randint(
        2, (3, 64, 64), generator=torch.Generator().manual_seed(0)
    )
    cleaned = suppress_patches(patched)
    assert cleaned[0, 0, 100:156, 100:156].std() < 5
    torch.testing.assert_close(cleaned[..., 200:], rgb[..., 200:])


def test_a_warp_moves_pixels_where_it_says():
    image = torch.zeros(1, 1, 100, 200)
    image[..., 48:52, 98:102] = 1
    moved = resample(image, Warp(torch.tensor([0.9, 0.8]), torch.tensor([0.1, 0.0])))
    np.testing.assert_allclose(moved[0, 0].nonzero().float().mean(0) + 0.5, (40, 110), atol=0.6)
