"""Read traffic signs and lights; or attack or train the classifier.

Crops in folders named 0 to 42, red, yellow, green or other are also scored.

examples:
  steadysight signs crops --json readings.json
  steadysight signs photos --whole-frames --json readings.json
  steadysight signs signs/val --attack pgd stickers --count 100
  steadysight signs signs/train lights/train --scenes segmentation/kitti/train --train run
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from steadysight import Detector, Frame, InputError
from steadysight.cli.common import describe
from steadysight.data.images import read_image
from steadysight.deploy import shipped
from steadysight.scene.files import write_json
from steadysight.signs.crops import LABELS, class_of, image_files, labelled_crops
from steadysight.signs.reader import MIN_CONFIDENCE, SignReader

FORMAT_VERSION = 1
_DEFENCES = ("adversarial", "stickers", "jpeg", "resize_pad", "ensemble", "noise_injection")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="write here, and not to the terminal"
    )
    parser.add_argument("--model", type=Path, default=shipped.SIGNS.with_suffix(".onnx"))
    parser.add_argument(
        "--min-confidence",
        type=float,
        default=MIN_CONFIDENCE,
        metavar="P",
        help="below it, it abstains",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--whole-frames", action="store_true", help="find the signs first")
    mode.add_argument(
        "--attack",
        nargs="+",
        metavar="NAME",
        help="fgsm pgd deepfool cw zoo one-pixel stickers logo",
    )
    mode.add_argument("--train", type=Path, metavar="DIR", help="the folder of the run")
    parser.add_argument(
        "--count", type=int, default=100, metavar="N", help="crops to attack (default: 100)"
    )
    training = parser.add_argument_group("training")
    training.add_argument(
        "--scenes",
        type=Path,
        nargs="+",
        default=[],
        metavar="DIR",
        help="segmentation folders, for what is no sign",
    )
    training.add_argument(
        "--defences",
        nargs="*",
        default=["adversarial", "stickers", "ensemble"],
        choices=_DEFENCES,
        metavar="NAME",
        help=" ".join(_DEFENCES),
    )
    training.add_argument(
        "--teacher", type=Path, metavar="FILE", help="distil from this checkpoint"
    )
    training.add_argument("--steps", type=int, default=9000)


def run(options: argparse.Namespace) -> int:
    if options.train:
        return _train(options)
    reader = SignReader(options.model, options.min_confidence)
    if options.attack:
        return _attack(options, reader)
    files = [file for folder in options.folders for file in image_files(folder)]
    detector, entries, right = Detector() if options.whole_frames else None, {}, []
    for file in tqdm(files, unit="image", leave=False, disable=None):
        try:
            image = read_image(file)
        except (InputError, OSError) as error:
            tqdm.write(describe(error), sys.stderr)
            continue
        entry: dict[str, Any]
        if detector is None:
            entry = reader([image])[0]._asdict()
            if (number := class_of(file)) is not None:
                right.append(entry["label"] == LABELS[number] and not entry["abstained"])
        else:
            camera = detector(Frame(np.zeros((0, 4)), image)).camera
            assert camera is not None
            found = reader.in_frame(image, camera.segmentation)
            entry = {
                "signs": [{"box": box.round(1).tolist(), **each._asdict()} for box, each in found]
            }
        entries[str(file)] = entry | {"format_version": FORMAT_VERSION}
        if not options.json:
            tqdm.write(f"{file}: {', '.join(map(_said, entry.get('signs', [entry]))) or 'no sign'}")
    if options.json and entries:
        write_json(options.json, entries)
    scored = f"; by their folders' names, {sum(right)} of {len(right)} are right" if right else ""
    print(f"read {len(entries)} of {len(files)} images{scored}")
    return int(len(entries) < len(files))


def _said(entry: dict[str, Any]) -> str:
    label = "no sign" if entry["label"] is None else entry["label"]
    return f"{'unsure' if entry['abstained'] else label} ({entry['confidence']:.2f})"


def _attack(options: argparse.Namespace, reader: SignReader) -> int:
    from steadysight.deploy.networks import load_network
    from steadysight.signs.attacks import ATTACKS, run_attack
    from steadysight.signs.sign_net import SignNet

    if not set(options.attack) <= ATTACKS.keys() or options.count < 1:
        raise InputError(f"choose a --count of 1 or more, and attacks from {', '.join(ATTACKS)}")
    network = load_network(SignNet, options.model.with_suffix(".safetensors")).requires_grad_(False)
    crops, classes = labelled_crops(options.folders)
    rows, report = np.random.default_rng(0).permutation(len(crops))[: options.count], {}
    print(f"{f'{len(rows)} crops':12}  right  wrong and confident")
    for name in options.attack:
        report[name] = rates = run_attack(name, network, reader, crops[rows], classes[rows])
        print(f"{name:12}{rates['right']['rate']:7.1%}{rates['wrong']['rate']:21.1%}", flush=True)
    if options.json:
        write_json(options.json, {"format_version": FORMAT_VERSION, "attacks": report})
    return 0


def _train(options: argparse.Namespace) -> int:
    import torch

    from steadysight.deploy.networks import load_network
    from steadysight.signs.sign_net import SignNet
    from steadysight.signs.training import train_signs

    torch.manual_seed(0)
    hardening = {*options.defences} & {*_DEFENCES[:2]}
    jpeg, resize_pad, ensemble, noisy = (name in options.defences for name in _DEFENCES[2:])
    if hardening and options.teacher:
        raise InputError(
            "--teacher takes the place of adversarial training; name the other --defences, or none"
        )
    teacher = options.teacher and load_network(SignNet, options.teacher)
    network = SignNet(2 if ensemble else 1, 0.5 * noisy, jpeg, resize_pad)
    data = (options.folders, options.scenes)
    print("wrote", train_signs(network, *data, hardening, teacher, options.steps, options.train))
    return 0
