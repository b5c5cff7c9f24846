import numpy as np
import pytest

from steadysight import open_dataset
from steadysight.scene.boxes import points_inside
from steadysight.scene.overlap import footprint_intersection_m2, iou_3d
from steadysight.simulation.rays import angles_of


def boxes_of(sample):
    labels = sample.labels()
    labels = labels.where(~labels.named("DontCare"))
    return labels, labels.lidar_boxes(sample.calibration())


def test_streets_are_a_kitti_data_set_that_the_detector_understands(cli, tmp_path, detector):
    assert cli("simulate", "--out", tmp_path / "a", "--frames", 5)[0] == 0
    assert [len(open_dataset(tmp_path / "a", split)) for split in ("train", "val")] == [4, 1]
    found, names = [], set()
    for sample in open_dataset(tmp_path / "a"):
        (labels, boxes), frame = boxes_of(sample), sample.frame()
        names |= set(labels.names)
        shared = footprint_intersection_m2(boxes[:, None], boxes[None])
        assert (shared - np.diag(np.diag(shared))).max() < 1e-3
        plain = (labels.occlusion == 0) & (labels.truncation < 0.1) & (boxes[:, 0] < 35)
        assert (points_inside(frame.points[:, :3], boxes[plain], 0.1).sum(1) > 10).all()
        found += list(iou_3d(boxes[plain, None], detector(frame).boxes[None]).max(1) > 0.25)
    assert np.mean(found) > 0.8 and {"Car", "Pedestrian", "Cyclist"} <= names

    assert cli("simulate", "--out", tmp_path / "b", "--frames", 2)[0] == 0
    for path in (tmp_path / "b" / "training").rglob("*.*"):
        assert path.read_bytes() == (tmp_path / "a" / path.relative_to(tmp_path / "b")).read_bytes()
    assert cli("simulate", "--out", tmp_path / "a", "--frames", 1)[0] == 1


@pytest.mark.parametrize("beams", [16, 128])
def test_the_lidar_has_the_beams_that_were_asked_for(cli, tmp_path, beams):
    assert (
        cli(
            "simulate", "--out", tmp_path, "--frames", 1, "--beams", beams, "--elevations", -20, -2
        )[0]
        == 0
    )
    elevations_deg = np.sort(np.degrees(angles_of(open_dataset(tmp_path)[0].frame().points)[:, 1]))
    assert (np.diff(elevations_deg) > 0.01).sum() + 1 == beams
    assert elevations_deg[[0, -1]] == pytest.approx([-20, -2], abs=0.01)


@pytest.mark.parametrize(
    "options", [("--beams", 8), ("--frames", 0), ("--corruption", "mist"), ("--split", "val")]
)
def test_bad_settings_get_one_line(cli, tmp_path, options):
    status, _, errors = cli("simulate", "--out", tmp_path / "out", *options)
    assert (status, len(errors)) == (1, 1) and not (tmp_path / "out").exists()


def test_objects_reach_a_real_scan_its_image_and_its_labels(cli, data, tmp_path):
    assert (
        cli(
            "simulate",
            "--out",
            tmp_path,
            "--into",
            data / "kitti",
            "--split",
            "train",
            "--frames",
            4,
        )[0]
        == 0
    )
    added = 0
    for old, new in zip(
        open_dataset(data / "kitti", "train"), open_dataset(tmp_path, "train"), strict=False
    ):
        (labels, boxes), count = boxes_of(new), len(boxes_of(old)[1])
        assert new.drive == old.drive
        np.testing.assert_allclose(boxes[:count, :6], boxes_of(old)[1][:, :6], atol=1e-3)
        before, after = old.frame(), new.frame()
        for box, rectangle, occlusion in zip(
            *(a[count:] for a in (boxes, labels.image_boxes, labels.occlusion)), strict=True
        ):
            added += 1
            assert points_inside(after.points[:, :3], box, 0.12).sum() >= 5
            left, top, right, bottom = rectangle.astype(int)
            if before.image is not None and occlusion == 0:
                assert (before.image != after.image)[top:bottom, left:right].mean() > 0.1
    assert added >= 8
