import json

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from sklearn.metrics import jaccard_score

from steadysight import SignReader
from steadysight.deploy import shipped
from steadysight.deploy.networks import load_network
from steadysight.metrics.segmentation import confusion, ious
from steadysight.signs import attacks
from steadysight.signs.crops import LABELS, labelled_crops, regions
from steadysight.signs.reader import readings_of
from steadysight.signs.sign_net import SignNet
from steadysight.signs.views import sign_mask, sticker_masks


def test_the_command_reads_real_signs_and_lights(cli, data, tmp_path):
    for folder, least in (("signs", 0.94), ("lights", 0.98)):
        assert cli("signs", data / folder / "val", "--json", tmp_path / "a.json")[0] == 0
        pairs = [
            (p.split("/")[-2], e["label"])
            for p, e in json.loads((tmp_path / "a.json").read_text()).items()
        ]
        assert (
            np.mean(
                [label in (name, int(name) if name.isdecimal() else "") for name, label in pairs]
            )
            > least
        )
        assert ("red", "green") not in pairs


def test_what_is_no_sign_gets_no_label(frame):
    rng = np.random.default_rng(0)
    crops = [
        frame.image[top:, left:][:40, :40] for top, left in rng.integers((330, 1200), size=(60, 2))
    ]
    crops += [np.zeros((1, 1, 3), np.uint8), rng.integers(256, size=(50, 50, 3), dtype=np.uint8)]
    assert np.mean([each.label is None for each in SignReader()(crops)]) > 0.9
    assert SignReader()([]) == []


def test_it_abstains_when_unsure_and_on_a_green_that_may_be_red():
    chances = np.zeros((3, len(LABELS)))
    chances[0, :3], chances[1, 43:46], chances[2, 43:46] = (
        (0.4, 0.3, 0.3),
        (0.1, 0, 0.9),
        (0.9, 0, 0.1),
    )
    assert [(r.label, r.abstained) for r in readings_of(chances)] == [
        (None, True),
        (None, True),
        ("red", False),
    ]


def test_a_bad_file_spoils_only_itself(cli, tmp_path, frame):
    Image.fromarray(frame.image).save(tmp_path / "good.png")
    (tmp_path / "bad.jpg").write_text("?")
    status, _, (error,) = cli("signs", tmp_path, "--whole-frames", "--json", tmp_path / "a.json")
    assert (status, "bad.jpg" in error) == (1, True)
    assert list(json.loads((tmp_path / "a.json").read_text())) == [str(tmp_path / "good.png")]


@pytest.mark.parametrize("seed", range(4))
def test_regions_and_iou_agree_with_other_libraries(seed):
    rng = np.random.default_rng(seed)
    mask, (truth, found) = (
        rng.random((20, 30)) < 0.4,
        rng.integers(6, size=(2, 20, 30), dtype=np.uint8),
    )
    theirs = sorted(
        [b.start, a.start, b.stop, a.stop] for a, b in ndimage.find_objects(ndimage.label(mask)[0])
    )
    np.testing.assert_allclose(regions(mask)[0] * (30, 20, 30, 20), theirs)
    assert ious(confusion(truth, found))["mean"] == pytest.approx(
        100 * jaccard_score(truth.ravel(), found.ravel(), average="macro")
    )


def _logs(network):
    return lambda crops: network(crops * 255, torch.tensor([0]))[0]


def test_the_ensembles_floor_does_not_hide_it_from_an_attack(data):
    network = load_network(SignNet, shipped.SIGNS.with_suffix(".safetensors")).requires_grad_(False)
    crops, classes = (part[::29][:32] for part in labelled_crops([data / "signs/val"]))
    reader = SignReader()
    through_the_floor = attacks._outcomes("pgd", _logs(network), reader, crops, classes)[0]
    rates = attacks.run_attack("pgd", network, reader, crops, classes)
    assert rates["right"]["rate"] < through_the_floor.mean()


@pytest.mark.parametrize("name", [name for name in attacks.ATTACKS if name not in ("none", "logo")])
def test_each_attack_keeps_its_budget_and_gains_ground(data, name):
    network = load_network(SignNet, shipped.SIGNS.with_suffix(".safetensors")).requires_grad_(False)
    crops, classes = (
        torch.from_numpy(part[::40][:2]) for part in labelled_crops([data / "signs/val/00002"])
    )
    read = _logs(network)
    made = attacks.ATTACKS[name](read, crops / 255, classes, np.random.default_rng(0))
    change = made - crops / 255
    spent = {
        "fgsm": change.abs().max() / attacks.EPSILON,
        "pgd": change.abs().max() / attacks.EPSILON,
        "zoo": change.flatten(1).norm(dim=1).max() / (4 * attacks.DISTANCE),
        "one-pixel": change.any(1).sum((1, 2)).max() / attacks.PIXELS,
        "stickers": change.any(1).sum((1, 2)).max() / 84 + (change * (1 - sign_mask())).abs().sum(),
    }.get(name, change.flatten(1).norm(dim=1).max() / attacks.DISTANCE)
    before, after = (read(x)[:, 2].sum() for x in (crops / 255, made))
    assert (spent <= 1.001, after < before) == (True, True)


def test_stickers_cover_a_sixth_of_the_sign_at_most():
    shares = sticker_masks(200, np.random.default_rng(0)).sum((1, 2, 3)) / sign_mask().sum()
    assert 0.12 < shares.mean() < shares.max() < 0.18


def test_every_defence_trains_exports_and_is_attacked(cli, data, tmp_path):
    folders = [data / "signs/train" / name for name in ("00014", "00033")]
    defences = (
        "--defences",
        "adversarial",
        "stickers",
        "jpeg",
        "resize_pad",
        "ensemble",
        "noise_injection",
    )
    assert cli("signs", *folders, "--train", tmp_path / "a", "--steps", 4, *defences)[0] == 0
    taught = ("--defences", "--teacher", shipped.SIGNS.with_suffix(".safetensors"))
    assert cli("signs", *folders, "--train", tmp_path / "b", "--steps", 40, *taught)[0] == 0
    more = ("--attack", "none", "logo", "--count", 8, "--json", tmp_path / "a.json")
    assert cli("signs", *folders, "--model", tmp_path / "b/model.onnx", *more)[0] == 0
    rates = json.loads((tmp_path / "a.json").read_text())["attacks"]
    assert (rates["none"]["right"]["rate"] > 0.7, rates["logo"]["wrong"]["rate"] > 0.7) == (
        True,
        True,
    )


def test_segmentation_is_scored_drawn_and_attacked(cli, data, tmp_path, monkeypatch):
    monkeypatch.setattr("steadysight.cli.segment._PATCH_STEPS", 2)
    folder = data / "segmentation/kitti"
    more = ("--weather", "--noise", 8, "--patch", folder / "train", "--pictures", tmp_path)
    assert (
        cli("segment", folder / "val", "--frames", 3, "--json", tmp_path / "a.json", *more)[0] == 0
    )
    rows = json.loads((tmp_path / "a.json").read_text())
    assert rows["pgd 8/255"]["iou"]["road"] < 30 < 65 < rows["as recorded"]["iou"]["road"]
    assert (len(list(tmp_path.glob("*.png"))), "fitted patch" in rows, "fog" in rows) == (
        3,
        True,
        True,
    )


def test_detect_writes_classes_at_the_images_size(cli, tmp_path, frame):
    assert cli("detect", shipped.DEMO, "--out", tmp_path, "--segmentation")[0] == 0
    classes = np.asarray(Image.open(tmp_path / "000000-classes.png"))
    assert (classes.shape, np.median(classes[-40:, 500:700])) == (frame.image.shape[:2], 1)
