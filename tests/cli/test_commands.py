import json
import os

import numpy as np
import pytest
from PIL import Image


def test_the_demo_says_what_it_shows(cli, tmp_path):
    status, output, _ = cli("demo", "--out", tmp_path)
    assert status == 0
    for words in (
        "simulated",
        "Car",
        "Pedestrian",
        "Cyclist",
        "rejected: Car",
        "rays_pass_through",
        "15",
    ):
        assert words in output
    assert Image.open(tmp_path / "demo.png").height > 1000


def test_detect_writes_what_the_api_gives(cli, dataset, tmp_path, detector, frame):
    assert cli("detect", dataset, "--split", "val", "--out", tmp_path / "o", "--pictures")[0] == 0
    assert len(list((tmp_path / "o").iterdir())) == 6
    written, result = json.loads((tmp_path / "o/000002.json").read_text()), detector(frame)
    np.testing.assert_allclose(written["boxes"], result.boxes, atol=1e-5)
    assert (written["labels"], written["health"]["ok"]) == (list(result.labels), True)
    assert written["rejected"][0]["reason"] == "rays_pass_through"


def test_a_lone_scan_takes_its_image_by_option(cli, demo, tmp_path):
    scan = tmp_path / "a scan.bin"
    scan.write_bytes(demo.scan_path.read_bytes())
    assert (
        cli(
            "detect",
            scan,
            "--out",
            tmp_path,
            "--image",
            demo.image_path,
            "--calibration",
            demo.calibration_path,
        )[0]
        == 0
    )
    assert json.loads(scan.with_suffix(".json").read_text())["health"]["camera"] == "ok"
    status, _, errors = cli("detect", scan, "--out", tmp_path, "--format", "kitti")
    assert (status, "no calibration" in errors[0]) == (1, True)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("velodyne/000001.bin", lambda path: os.truncate(path, 1000), "middle of a point"),
        ("velodyne/000001.bin", lambda path: os.truncate(path, 16 * 5_000_001), "over the limit"),
        ("calib/000001.txt", lambda path: path.write_text("P2:" + " 1" * 12), "R0_rect is missing"),
        ("calib/000001.txt", lambda path: path.unlink(), "No such file"),
        ("calib/000001.txt", lambda path: path.write_text("P2", "utf-16"), "not UTF-8"),
        ("image_2/000001.png", lambda path: os.truncate(path, 5000), "not a readable image"),
    ],
)
def test_a_bad_file_costs_one_line_and_one_frame(cli, dataset, tmp_path, name, damage, cause):
    damage(dataset / "training" / name)
    status, _, errors = cli("detect", dataset, "--out", tmp_path / "o")
    assert (status, len(errors)) == (1, 1)
    assert name in errors[0]
    assert cause in errors[0]
    assert sorted(path.stem for path in (tmp_path / "o").iterdir()) == ["000000", "000002"]


def test_a_broken_label_is_left_out_of_the_scores_and_named(cli, dataset, tmp_path):
    (dataset / "training/label_2/000001.txt").write_text("Car 0 0\n")
    status, _, errors = cli("evaluate", dataset, "--split", "val", "--json", tmp_path / "s.json")
    report = json.loads((tmp_path / "s.json").read_text())
    assert (status, report["frames"], report["failed_frames"]) == (1, 2, ["000001"])
    assert "000001.txt:1" in errors[0]


def test_results_never_overwrite_the_data_set(cli, dataset):
    before = (dataset / "training/label_2/000000.txt").read_text()
    assert (
        cli("detect", dataset, "--format", "kitti", "--out", dataset / "training/label_2")[0] == 1
    )
    assert (dataset / "training/label_2/000000.txt").read_text() == before


def test_stored_results_score_as_the_model_does(cli, dataset, tmp_path):
    cli("detect", dataset, "--out", tmp_path / "o", "--format", "kitti", "--min-score", 0)
    status, out, errors = cli("evaluate", dataset, "--split", "val")
    direct = (status, out.partition("\n")[2], errors)  # after the line that names the back end
    assert direct == cli("evaluate", dataset / "training/label_2", "--results", tmp_path / "o")
    assert direct == cli("evaluate", dataset, "--results", tmp_path / "o")
    (tmp_path / "o/000001.txt").unlink()
    assert (
        "2 of 3" in cli("evaluate", dataset / "training/label_2", "--results", tmp_path / "o")[2][0]
    )
    assert (
        cli(
            "evaluate", dataset / "training/label_2", "--results", tmp_path / "o", "--split", "val"
        )[0]
        == 1
    )


def test_an_unknown_split_lists_the_known_ones(cli, dataset):
    assert "train, val" in cli("evaluate", dataset, "--split", "test")[2][0]


@pytest.mark.parametrize(
    ("member", "metric", "least"), [([], "3d", 75), (["--member", "camera"], "2d_iou50", 70)]
)
def test_accuracy_on_real_frames_has_not_collapsed(cli, data, tmp_path, member, metric, least):
    cli("evaluate", data / "kitti", "--split", "val", "--json", tmp_path / "s.json", *member)
    assert json.loads((tmp_path / "s.json").read_text())[metric]["Car"]["moderate"] > least
