from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from steadysight import Calibration, Frame, open_dataset
from steadysight.corruptions import imaging, lidar_weather
from steadysight.corruptions.catalogue import CORRUPTIONS, corrupt
from steadysight.corruptions.geometry import beams_of
from steadysight.corruptions.lidar_weather import Fall
from steadysight.scene.boxes import transform_points
from steadysight.scene.projection import project_points


def harm(clean, changed):
    probe = np.array([[15.0, 4, 0], [15, -4, -1]])
    pixels = [project_points(probe, f.calibration.lidar_to_image)[0] for f in (clean, changed)]
    lost = 1 - np.isin(clean.points[:, 0], changed.points[:, 0]).mean()
    return (
        lost
        + np.abs(changed.image.astype(int) - clean.image).mean()
        + np.abs(np.subtract(*pixels)).mean()
    )


@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_each_repeats_by_seed_spares_its_input_and_grows_with_severity(kind, frame):
    before = frame.points.copy(), frame.image.copy()
    mild, hard, again = (corrupt(frame, kind, severity, 3) for severity in (1, 5, 5))
    assert np.array_equal(hard.points, again.points) and np.array_equal(hard.image, again.image)
    assert np.array_equal(before[0], frame.points) and np.array_equal(before[1], frame.image)
    if kind == "jitter":
        assert [(f.points - frame.points)[:, :3].std() for f in (mild, hard)] == pytest.approx(
            [0.02, 0.1], rel=0.02
        )
    else:
        assert 0 < harm(frame, mild) < harm(frame, hard)


@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_odd_frames_pass_through(kind, frame):
    holes = np.vstack([frame.points[:500, :3], np.full((5, 3), np.nan)])
    for odd in (
        Frame(holes),
        Frame(np.zeros((0, 4)), frame.image[:9, :9], frame.calibration),
        Frame(holes, frame.image),
    ):
        assert len(corrupt(odd, kind, 5).points) <= len(odd.points)


def test_weather_follows_the_sensor_and_ignores_the_scale_of_intensity(frame):
    pose = np.eye(4)
    pose[:3] = np.column_stack([Rotation.from_euler("z", 2).as_matrix(), [1, 2, 3]])
    points = frame.points / np.float32([1, 1, 1, frame.points[:, 3].max()])
    moved = np.column_stack([transform_points(points[:, :3], pose), points[:, 3] * 255])
    there = corrupt(Frame(moved, None, Calibration(points_from_sensor=pose)), "fog", 5).points
    here = corrupt(Frame(points), "fog", 5).points
    np.testing.assert_allclose(there[:, :3], transform_points(here[:, :3], pose), atol=1e-3)
    np.testing.assert_allclose(there[:, 3], here[:, 3] * 255, atol=0.01)


def along_x(range_m, reflectance=0.5):
    return np.column_stack([range_m, 0 * range_m, 0 * range_m, 0 * range_m + reflectance])


def test_fog_dims_by_beer_and_lambert_and_outshines_only_far_targets():
    range_m = np.array([10.0, 30, 40, 70])
    points = lidar_weather.fog(along_x(range_m), 0.06, np.random.default_rng(0))
    np.testing.assert_allclose(points[:2], along_x(range_m, 0.5 * np.exp(-0.12 * range_m))[:2])
    assert (points[2:, 0] < 10).all()


def test_both_sensors_see_the_same_fog(frame):
    wall = np.stack(np.meshgrid([20.0], np.arange(-9, 9, 0.1), np.arange(-3, 3, 0.1), [0.5]), -1)
    foggy = corrupt(replace(frame, points=wall.reshape(-1, 4), image=frame.image * 0), "fog", 4)
    one_way = 1 - foggy.image[175, 621, 0] / 205
    assert one_way == pytest.approx(np.exp(-0.03 * 20), abs=0.01)
    assert foggy.points[:, 3].max() / 0.5 == pytest.approx(one_way**2, abs=0.01)


@pytest.mark.parametrize("fall", [Fall.rain(7.3), Fall.snow(1.6)])
def test_precipitation_matches_the_integrals_over_its_particles(fall):
    def sizes(mm):
        return fall.density * np.exp(-fall.slope * mm)

    cross_section = quad(lambda mm: 2 * np.pi / 4 * (mm / 1000) ** 2 * sizes(mm), 0, 60, epsabs=0)[
        0
    ]
    assert fall.extinction_per_m == pytest.approx(cross_section, rel=1e-3)

    def seen_per_m(range_m):  # particles that a receiver would notice, on a ray with no target
        full = ((fall.refraction - 1) / (fall.refraction + 1)) ** 2 / range_m**2
        needed = 0.9 / 200**2 / full / np.exp(-2 * fall.extinction_per_m * range_m)
        return np.pi / 4 * (3e-3 * range_m) ** 2 * quad(sizes, 3 * range_m * needed**0.5, 200)[0]

    points = lidar_weather.precipitation(
        along_x(np.full(200_000, 50.0), 0), fall, np.random.default_rng(0)
    )
    assert len(points) / 200_000 == pytest.approx(
        1 - np.exp(-quad(seen_per_m, 1.5, 25)[0]), rel=0.1
    )


def test_water_reflects_two_percent_head_on_and_all_at_a_graze():
    assert lidar_weather.water_reflectance(np.array([1.0, 0.0])) == pytest.approx(
        [0.0199, 1], abs=1e-3
    )


def test_a_wet_road_loses_only_ground(frame):
    gone = frame.points[~np.isin(frame.points[:, 0], corrupt(frame, "wet_ground", 5).points[:, 0])]
    assert len(gone) > 200 and gone[:, 2].max() < -1.4


def test_whole_lasers_of_a_real_scan_go(data):
    frame = open_dataset(data / "kitti_full")[0].frame()
    beams = beams_of(frame.points)
    assert beams.max() == 63
    rows = {bytes(row): beam for row, beam in zip(frame.points, beams, strict=True)}
    for kind in ("missing_beams", "fewer_beams"):
        left = [rows[bytes(row)] for row in corrupt(frame, kind, 5).points]
        assert len(set(left)) == 16 and len(left) == np.isin(beams, left).sum()


def test_image_corruptions_match_other_libraries(frame):
    from matplotlib.colors import hsv_to_rgb, rgb_to_hsv

    image, rng = frame.image[150:250, 300:700], np.random.default_rng(0)
    brighter = hsv_to_rgb((rgb_to_hsv(image / 255) + np.array([0, 0, 0.3])).clip(0, 1)) * 255
    assert np.abs(imaging.brightness(image, 0.3, rng) - brighter).max() <= 1
    mean = image.mean((0, 1))
    assert np.abs(imaging.contrast(image, 0.2, rng) - ((image - mean) * 0.2 + mean)).max() <= 1
    blurred = gaussian_filter(image.astype(float), (3, 3, 0), mode="nearest")
    assert np.abs(imaging.blur(image, 3, rng) - blurred).mean() < 1
