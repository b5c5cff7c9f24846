"""nuScenes' tables are made here from one real frame, and checked with its devkit."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.other_rigs import loose_frame, other_rigs
from benchmarks.rigs import tally
from steadysight import Detector, InputError, open_dataset
from steadysight.cli.main import main
from steadysight.data.plain_folder import plain_files, read_boxes
from steadysight.data.rig_file import format_rig
from steadysight.metrics.by_range import Scored, range_report
from steadysight.scene.boxes import count_inside, wrap_angle
from steadysight.scene.files import write_files
from steadysight.scene.objects import Boxes
from steadysight.scene.poses import from_angles, pose_of

CATEGORIES = {"Car": "vehicle.car", "Pedestrian": "human.pedestrian.adult"}


def placed(pose):
    wxyz = np.roll(Rotation.from_matrix(pose[:3, :3]).as_quat(), 1)
    return {"translation": pose[:3, 3].tolist(), "rotation": wxyz.tolist()}


@pytest.fixture(scope="module")
def real(data):
    return loose_frame(data / "rigs/nuscenes/000")


@pytest.fixture(scope="module")
def nuscenes(real, tmp_path_factory):
    root, rig = tmp_path_factory.mktemp("nuscenes"), real.rig()
    shutil.copytree(real.scan_path.parent, root / "samples")
    world = np.array(json.loads((root / "samples/frame.json").read_text())["world_from_vehicle"])
    sensors = {"LIDAR_TOP": (rig.vehicle_from_lidar, "lidar.pcd.bin", [])}
    for name, camera in rig.cameras.items():
        pose = rig.vehicle_from_lidar @ np.linalg.inv(camera.camera_from_lidar)
        sensors[name] = (pose, f"{name}.jpg", camera.intrinsics.tolist())
    ends = {"prev": "", "next": ""}
    tables = {name: [] for name in ("sensor", "calibrated_sensor", "sample_data", "visibility")}
    for name, (pose, file, intrinsics) in sensors.items():
        kind = "camera" if intrinsics else "lidar"
        tables["sensor"].append({"token": name, "channel": name, "modality": kind})
        tables["calibrated_sensor"].append(
            {"token": name, "sensor_token": name, "camera_intrinsic": intrinsics, **placed(pose)}
        )
        links = {"sample_token": "s", "ego_pose_token": "e", "calibrated_sensor_token": name}
        about = {"filename": f"samples/{file}", "is_key_frame": True, "width": 1600, "height": 900}
        tables["sample_data"].append({"token": name, "timestamp": 10**15, **links, **about, **ends})
    boxes, names, _ = real.boxes()
    tables["sample_annotation"] = [
        {
            "token": f"a{row}",
            "sample_token": "s",
            "instance_token": names[row],
            "attribute_tokens": [],
            "size": box[[4, 3, 5]].tolist(),
            "num_lidar_pts": 1,
            "num_radar_pts": 0,
            **placed(world @ rig.vehicle_from_lidar @ pose_of(from_angles(0, 0, box[6]), box[:3])),
            **ends,
        }
        for row, box in enumerate(boxes)
        if names[row] in CATEGORIES
    ]
    tables |= {
        "category": [{"token": token, "name": name} for token, name in CATEGORIES.items()],
        "instance": [{"token": token, "category_token": token} for token in CATEGORIES],
        "attribute": [],
        "ego_pose": [{"token": "e", "timestamp": 10**15, **placed(world)}],
        "sample": [{"token": "s", "timestamp": 10**15, "scene_token": "n", **ends}],
        "scene": [{"token": "n", "name": "scene-0103", "log_token": "l"}],
        "log": [{"token": "l"}],
        "map": [{"token": "m", "log_tokens": ["l"], "filename": "samples/CAM_BACK.jpg"}],
    }
    write_files(
        root / "v1.0-mini", {f"{n}.json": json.dumps(t).encode() for n, t in tables.items()}
    )
    return root


@pytest.fixture(scope="module")
def all_round(nuscenes):
    rig, model = nuscenes / "rig.json", nuscenes / "all-round.onnx"
    assert (
        main(["inspect", str(nuscenes), "--write-rig", str(rig), "--out", str(nuscenes / "look")])
        == 0
    )
    assert main(["export", "--rig", str(rig), "--out", str(model)]) == 0
    return model


def test_nuscenes_reads_as_its_devkit_does(nuscenes, real):
    devkit = pytest.importorskip("nuscenes.nuscenes", reason="./test.sh installs the devkit")
    theirs = devkit.NuScenes("v1.0-mini", str(nuscenes), verbose=False)
    (sample,) = open_dataset(nuscenes, "mini_val")
    ours, listed = sample.boxes(), theirs.get_sample_data("LIDAR_TOP")[1]
    np.testing.assert_allclose(ours.boxes[:, :3], [box.center for box in listed], atol=1e-6)
    np.testing.assert_allclose(ours.boxes[:, [4, 3, 5]], [box.wlh for box in listed])
    yaws = [box.orientation.yaw_pitch_roll[0] for box in listed]
    np.testing.assert_allclose(wrap_angle(ours.boxes[:, 6] - yaws), 0, atol=1e-5)
    assert Counter(ours.labels.tolist()) == {"Car": 8, "Pedestrian": 30}
    for name, camera in sample.rig().cameras.items():
        np.testing.assert_allclose(
            camera.camera_from_lidar, real.rig().cameras[name].camera_from_lidar, atol=1e-4
        )


def test_the_devkit_scores_our_results(cli, nuscenes, all_round, tmp_path):
    evaluate = pytest.importorskip("nuscenes.eval.detection.evaluate", reason="see ./test.sh")
    from nuscenes import NuScenes
    from nuscenes.eval.detection.config import config_factory

    assert (
        cli("detect", nuscenes, "--model", all_round, "--format", "nuscenes", "--out", tmp_path)[0]
        == 0
    )
    tables, config = (
        NuScenes("v1.0-mini", str(nuscenes), False),
        config_factory("detection_cvpr_2019"),
    )
    run = evaluate.DetectionEval(
        tables, config, str(tmp_path / "results_nusc.json"), "mini_val", str(tmp_path)
    )
    metrics = run.evaluate()[0]
    assert metrics.get_label_ap("car", 1.0) > 0.3
    assert metrics.get_label_tp("car", "scale_err") < 0.4


def test_six_cameras_all_vote_and_the_own_roof_is_no_obstacle(nuscenes, all_round, detector):
    frame = open_dataset(nuscenes)[0].frame()
    result = Detector(all_round)(frame)
    assert (len(result.other_cameras), result.votes["late"].cast.all()) == (5, True)
    assert np.hypot(*result.obstacles[:, :2].T).min() > 1.5
    assert detector(frame).health.other_cameras == ("unused",) * 5


def test_cars_are_found_all_round_on_other_sensors_and_none_is_rejected(data, all_round):
    detector = Detector(all_round)
    for name, samples in other_rigs(data).items():
        counts = sum((tally(s, detector(s.frame())) for s in samples), Counter())
        assert counts["Car found"] >= 0.85 * counts["Car required"] > 0, name
        assert counts["Car right"] >= 0.7 * counts["Car reported"], name
        assert not counts["cars rejected"], name


def test_argoverse_boxes_hold_the_points_that_its_labels_say(data):
    from pyarrow import feather

    for sample in open_dataset(data / "argoverse2/sensor", "val"):
        table = feather.read_table(sample.scan_path.parents[2] / "annotations.feather")
        listed = table["num_interior_pts"].to_numpy()[
            table["timestamp_ns"].to_numpy() == int(sample.scan_path.stem)
        ]
        counts = count_inside(sample.frame().points, sample.boxes().boxes)
        np.testing.assert_allclose(counts, listed, rtol=0.02, atol=2)


@pytest.fixture
def plain(data, tmp_path):
    for sample in other_rigs(data)["lyft"][:3]:
        write_files(tmp_path / "plain", plain_files(sample, sample.boxes()))
    return tmp_path / "plain"


def test_the_truth_scores_100_against_itself(cli, plain, tmp_path):
    assert (
        cli("evaluate", plain, "--results", plain / "labels", "--json", tmp_path / "s.json")[0] == 0
    )
    scores = json.loads((tmp_path / "s.json").read_text())
    for metric in ("3d", "bev", "centre_1m"):
        assert list(scores[metric]["Car"].values()) == pytest.approx([100] * 4)


def test_ap_by_range_against_a_worked_example():
    def cars(*ranges_m):
        boxes = np.array([[x, 0, 0, 4, 2, 1.5, 0] for x in ranges_m], float)
        return Boxes(boxes, np.array(["Car"] * len(boxes)), np.linspace(0.9, 0.5, len(boxes)))

    # Right, a repeat, one of a label with no points, right; and the label at 50 m is missed.
    frame = Scored(
        cars(10, 30, 50, 60), np.array([1, 1, 1, 0], bool), cars(10, 10, 60, 30), np.ones(4, bool)
    )
    ap = range_report([frame], ["Car"])["3d"]["Car"]
    assert ap == pytest.approx({"all": 100 * (1 + 2 / 3) / 3, "0-20": 100, "20-40": 100, "40+": 0})


def test_a_plain_folder_trains(cli, plain, tmp_path):
    steps = [f"{stage}=2" for stage in ("lidar", "camera", "refiners", "fusion", "polish")]
    more = ("--init", "shipped", "--batch", 2, "--no-simulated", "--steps", *steps)
    status, out, _ = cli("train", plain, "--out", tmp_path / "run", *more)
    assert (status, "fusion 2/2" in out) == (0, True)


def test_training_never_takes_a_val_split_unasked(cli, data, nuscenes, tmp_path):
    for folder in (data / "argoverse2", nuscenes):
        status, _, (error,) = cli("train", folder, "--out", tmp_path)
        assert (status, "train" in error) == (1, True)


def test_a_data_set_with_no_camera_is_audited(cli, data, tmp_path):
    more = ("--frames", 2, "--against", "defended", "--budget", 30, "--out", tmp_path)
    assert cli("attack", "removal", data / "argoverse2", *more)[0] == 0
    audit = json.loads((tmp_path / "audit.json").read_text())
    assert audit["attacks"]["removal"]["columns"]["defended"]["curve"][0]["success"]["rate"] == 1


def test_a_declared_field_of_view_makes_a_missing_half_a_fault(cli, tmp_path, real):
    document = json.loads(format_rig(real.rig())) | {"cameras": {}, "range_m": [-20, 20, -20, 20]}
    document["lidar"]["field_of_view_deg"] = [-180, 180]
    (tmp_path / "rig.json").write_text(json.dumps(document))
    assert cli("export", "--rig", tmp_path / "rig.json", "--out", tmp_path / "m.onnx")[0] == 0
    detector, points = Detector(tmp_path / "m.onnx"), real.frame().points
    states = [
        detector(real.rig().frame(p)).health.lidar for p in (points, points[points[:, 1] > 0])
    ]
    assert states == ["ok", "degraded"]


@pytest.mark.parametrize(
    ("line", "cause"), [("1 2 3 4 2 1 Car", "7 fields"), ("1 2 3 4 2 1 90 Car", "degrees")]
)
def test_a_wrong_label_line_is_named(tmp_path, line, cause):
    (tmp_path / "a.txt").write_text(f"\n{line}\n")
    with pytest.raises(InputError, match=f"a.txt:2: .*{cause}"):
        read_boxes(tmp_path / "a.txt")
