import json

import numpy as np
import pytest

from steadysight.metrics.report import detection_report
from steadysight.metrics.uncertainty import auroc, calibration_error, calibration_floor
from steadysight.scene.objects import Objects


def row_of_cars(count, scores=1.0, shift_m=0.0):
    boxes = np.tile([shift_m, 0, 0, 4, 2, 1.5, 0], (count, 1)).astype(float)
    boxes[:, 1] = np.arange(count) * 5
    rectangles = np.array([0, 0, 50, 50]) + np.arange(count)[:, None] * [100, 0, 100, 0]
    zeros = np.zeros(count)
    return Objects(
        np.full(count, "Car"), boxes, rectangles, zeros, zeros, zeros + scores, np.arange(count)
    )


def score(labels, detections):
    return detection_report([labels], [detections], ["drive"], ["Car"])


@pytest.mark.parametrize(("count", "ceiling"), [(9, 20), (28, 67.5), (80, 100)])
def test_the_truth_reaches_kittis_ceiling_and_a_mean_ap_of_100(count, ceiling):
    report = score(row_of_cars(count), row_of_cars(count, np.linspace(0.1, 0.9, count)))
    assert report["3d"]["Car"]["moderate"] == pytest.approx(ceiling)
    assert report["mean_ap"]["Car"] == {"value": pytest.approx(100), "interval": None}
    assert report["objects"]["Car"]["moderate"] == count


def test_mean_ap_counts_the_thresholds_that_are_met():
    # Shifted by 0.85 m of 4, the IoU is 0.65: above two of the four.
    assert score(row_of_cars(9), row_of_cars(9, shift_m=0.85))["mean_ap"]["Car"][
        "value"
    ] == pytest.approx(50)


def test_mean_ap_of_a_known_curve():
    # Hit, miss, hit: precision 1 over half of the recall and 2/3 over the rest.
    report = score(row_of_cars(2), row_of_cars(3, np.array([0.9, 0.7, 0.8])))
    assert report["mean_ap"]["Car"]["value"] == pytest.approx(100 * (1 + 2 / 3) / 2)


def test_nothing_found_and_nothing_there():
    assert score(row_of_cars(5), row_of_cars(0))["3d"]["Car"]["moderate"] == 0
    assert score(row_of_cars(0), row_of_cars(5))["mean_ap"]["Car"]["value"] == 0


def test_the_interval_resamples_drives_not_frames():
    labels, found = [row_of_cars(3)] * 20, [row_of_cars(3)] * 10 + [row_of_cars(0)] * 10
    by_drive = detection_report(labels, found, ["a"] * 10 + ["b"] * 10, ["Car"])["mean_ap"]["Car"]
    by_frame = detection_report(labels, found, list(map(str, range(20))), ["Car"])["mean_ap"]["Car"]
    assert by_drive["interval"] == pytest.approx([0, 100])
    assert 20 < by_frame["interval"][0] < 50 < by_frame["interval"][1] < 80


def test_all_27_values_of_kittis_own_evaluator(data, cli, tmp_path):
    folder = data / "kitti_reference"
    status, _, _ = cli(
        "evaluate",
        folder / "label_2",
        "--results",
        folder / "frustum_pointnet",
        "--json",
        tmp_path / "s.json",
    )
    ours = json.loads((tmp_path / "s.json").read_text())
    assert status == 0
    for metric, classes in json.loads((folder / "expected.json").read_text()).items():
        for name, levels in classes.items():
            assert ours[metric][name] == pytest.approx(levels, abs=0.02)


def test_uncertainty_scores_against_closed_forms():
    assert calibration_error(np.full(4, 0.75), np.array([True, False, False, False])) == 0.5
    # The mean absolute error of a share of 400 fair coins.
    assert calibration_floor(np.full(400, 0.5)) == pytest.approx(
        0.025 * (2 / np.pi) ** 0.5, rel=0.1
    )
    assert auroc(np.array([1.0, 2, 2, 3]), np.array([False, False, True, True])) == 3.5 / 4
