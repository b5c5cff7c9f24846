import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

from steadysight import Detector, open_dataset
from steadysight.deploy.checkpoint import load_checkpoint, load_tensors
from steadysight.scene.boxes import points_inside
from steadysight.scene.overlap import footprint_intersection_m2
from steadysight.training.pasting import Paster
from steadysight.training.recipe import HARDENING
from steadysight.training.scan_augmentation import augment_scene, thinning
from steadysight.training.scenes import Scenes
from steadysight.training.sources import split_by_drive, training_samples

CLASSES = ("Car", "Pedestrian", "Cyclist")
QUICK = ("--batch", "2", "--device", "cpu")


def history(path):
    return json.loads(load_tensors(path)[1]["history"])


def test_pasted_objects_have_room_and_points(demo):
    paster, rng = Paster(Scenes([demo], CLASSES), 0), np.random.default_rng(0)
    for _ in range(5):
        scene = paster.draw(rng)
        assert len(scene.boxes) > len(demo.labels()) + 4
        assert (
            np.triu(footprint_intersection_m2(scene.boxes[:, None], scene.boxes[None]), 1).max()
            < 0.01
        )
        assert points_inside(scene.xyz, scene.boxes, 0.05).sum(1).min() >= 2
        turned = augment_scene(scene, rng, np.pi)
        before, after = (
            points_inside(s.xyz, s.boxes, 0.1).sum() / len(s.xyz) for s in (scene, turned)
        )
        assert after == pytest.approx(before, rel=0.25)


def test_val_is_not_trained_on_unless_asked_for(dataset):
    (dataset / "ImageSets/train.txt").write_text("000001\n")
    for source in (dataset, dataset / "training"):
        assert [sample.name for sample in training_samples(str(source))] == ["000001"]


def test_whole_drives_are_held_out(data):
    samples = open_dataset(data / "kitti", "train")
    fit, held = split_by_drive(samples, None, 0)
    assert 0.05 < len(held) / len(samples) <= 0.1
    assert not {sample.drive for sample in fit} & {sample.drive for sample in held}


def test_a_killed_run_resumes_to_the_same_weights(dataset, tmp_path):
    (dataset / "training/label_2/000001.txt").write_text("")
    (dataset / "training/image_2/000002.png").unlink()
    command = [
        sys.executable,
        "-m",
        "steadysight",
        "train",
        dataset,
        "--init",
        "random",
        "--length",
        "0.002",
        *QUICK,
        "--out",
    ]
    subprocess.run([*command, tmp_path / "whole"], check=True)
    with subprocess.Popen([*command, tmp_path / "killed"]) as process:
        while not (tmp_path / "killed/lidar.safetensors").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "killed/model.safetensors").exists()
    subprocess.run([*command, tmp_path / "killed"], check=True)

    whole, resumed = (
        load_checkpoint(tmp_path / run / "model.safetensors") for run in ("whole", "killed")
    )
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=1e-6, rtol=0)
    losses = history(tmp_path / "whole/lidar.safetensors")
    assert losses[-1]["box"] < losses[0]["box"]
    assert (tmp_path / "whole/lidar.png").exists()
    assert json.loads((tmp_path / "whole/config.json").read_text())["batch"] == 2


def test_fine_tuning_to_the_users_classes_keeps_the_old_ones(cli, dataset, tmp_path, frame):
    for path in (dataset / "training/label_2").iterdir():
        path.write_text(path.read_text().replace("Cyclist", "Scooter"))
    run = (
        "train",
        dataset,
        "--out",
        tmp_path / "run",
        "--init",
        "shipped",
        "--length",
        "0.0005",
        *QUICK,
    )
    assert cli(*run, "--classes", "Scooter", "car", "--hold-out", "000002")[0] == 0
    assert (
        cli(
            "export",
            "--checkpoint",
            tmp_path / "run/model.safetensors",
            "--out",
            tmp_path / "m.onnx",
        )[0]
        == 0
    )
    detector = Detector(tmp_path / "m.onnx")
    assert detector.config.classes == ("Scooter", "car")
    assert (detector(frame).labels == "car").sum() >= 4
    assert "other settings" in cli(*run)[2][0]


def test_classes_that_no_label_has_are_refused(cli, dataset, tmp_path):
    status, _, errors = cli("train", dataset, "--out", tmp_path / "run", "--classes", "Forklift")
    assert (status, "Car, Cyclist, Pedestrian" in errors[0]) == (1, True)


def test_two_processes_train_one_model_with_no_images(dataset, tmp_path):
    for path in (dataset / "training/image_2").iterdir():
        path.unlink()
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    arguments = [
        "-m",
        "steadysight",
        "train",
        dataset,
        "--length",
        "0.0005",
        *QUICK,
        "--out",
        tmp_path / "run",
    ]
    subprocess.run(
        [*torchrun, *arguments],
        check=True,
        timeout=300,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
    )
    assert history(tmp_path / "run/lidar.safetensors")[-1]["step"] == 5
    assert load_checkpoint(tmp_path / "run/model.safetensors").vote.camera_trained == 0


def test_each_scan_option_changes_what_is_drawn_and_leaves_labels_true(demo):
    scenes = Scenes([demo], CLASSES)

    def draws(*hardening):
        paster, rng = Paster(scenes, 0, hardening, simulated=False), np.random.default_rng(0)
        return [paster.draw(rng) for _ in range(40)]

    def decoys(scene):
        return scene.boxes[scene.classes == -1]

    plain = draws()
    assert not any(len(decoys(scene)) for scene in plain)
    assert any((decoys(scene)[:, 2] > 1.5).any() for scene in draws("objects"))  # on a roof
    ghosts = [(scene, box) for scene in draws("ghosts") for box in decoys(scene)]
    assert ghosts and all(
        points_inside(s.xyz[s.xyz[:, 2] > 0.2], box).sum() <= 202 for s, box in ghosts
    )
    worse = draws("weather", "sensor_dropout")
    assert min(len(s.xyz) for s in worse) < 0.8 * min(len(s.xyz) for s in plain)
    assert all(points_inside(s.xyz, s.boxes, 0.05).sum(1).min() >= 2 for s in worse)


def test_thinning_twice_never_empties_a_scan():
    rays = np.array([[1.0, 0, np.tan(np.radians(-1.68 * beam))] for beam in range(3)]).repeat(50, 0)
    rng = np.random.default_rng(0)
    assert all(thinning(rays, rng).any() for _ in range(300))


def test_every_hardening_option_trains_and_a_stage_can_be_left_alone(cli, dataset, tmp_path, model):
    steps = ("lidar=0", "camera=2", "refiners=4", "fusion=2", "polish=0")
    run = ("train", dataset, "--out", tmp_path, *QUICK, "--harden", *HARDENING, "--steps", *steps)
    assert "needs --init" in cli(*run)[2][0]
    assert cli(*run, "--init", "shipped")[0] == 0
    trained = load_checkpoint(tmp_path / "model.safetensors")
    torch.testing.assert_close(trained.bev.state_dict(), model.bev.state_dict())
    assert history(tmp_path / "refiners.safetensors")[-1]["teacher"] > 0
    noise = trained.refiners[0].noise
    assert noise.mean() > 0.05 and noise.std() > 0  # it began even, so it has been learned


@pytest.mark.gpu
def test_what_is_trained_on_a_gpu_detects_on_a_cpu(cli, dataset, tmp_path, detector, frame):
    run = ("--init", "shipped", "--length", 0.002, "--hold-out", "000002", "--no-simulated")
    assert cli("train", dataset, "--out", tmp_path, "--device", "cuda", *run)[0] == 0
    checkpoint, model = tmp_path / "model.safetensors", tmp_path / "tuned.onnx"
    assert cli("export", "--checkpoint", checkpoint, "--out", model)[0] == 0
    found, before = Detector(model, "cpu")(frame).boxes, detector(frame).boxes[:3]
    assert np.linalg.norm(before[:, None, :3] - found[:, :3], axis=2).min(1).max() < 0.5
