"""Every defence of the sign classifier against every attack, adaptively. It trains the variants."""

from pathlib import Path

import numpy as np
import torch

from benchmarks.common import options
from steadysight import SignReader
from steadysight.cli.main import main as command
from steadysight.deploy import shipped
from steadysight.deploy.networks import load_network, publish
from steadysight.signs.attacks import ATTACKS, run_attack
from steadysight.signs.crops import labelled_crops
from steadysight.signs.sign_net import SignNet

_STEPS = 1200
_COUNTS = {"none": None, "fgsm": 128, "pgd": 128, "stickers": 32, "logo": 32}
_SLOW_COUNT = 16  # for those that take one crop at a time


def variants(data: Path, work: Path) -> dict[str, Path]:
    def trained(name: str, *more: object) -> SignNet:
        line = ["signs", data / "signs/train", data / "lights/train", "--train", work / name]
        line += ["--scenes", data / "segmentation/kitti/train", "--steps", _STEPS, *more]
        if not (work / name / "model.onnx").exists() and command(list(map(str, line))):
            raise SystemExit(1)
        return load_network(SignNet, work / name / "model.safetensors")

    def assembled(name: str, members: list[torch.nn.Module], **settings: bool) -> None:
        network = SignNet(len(members), **settings)
        network.members = torch.nn.ModuleList(members)
        publish(network, work / name / "model")

    (plain,) = trained("none", "--defences").members
    trained("distillation", "--defences", "--teacher", work / "none/model.safetensors")
    (noisy,) = trained("noise_injection", "--defences", "noise_injection").members
    robust, accurate = load_network(SignNet, shipped.SIGNS.with_suffix(".safetensors")).members
    assembled("jpeg", [plain], jpeg=True)
    assembled("resize_pad", [plain], resize_pad=True)
    assembled("ensemble", [plain, noisy])
    assembled("adversarial", [robust])
    assembled("stickers", [accurate])
    names = (
        "none",
        "jpeg",
        "resize_pad",
        "distillation",
        "noise_injection",
        "ensemble",
        "adversarial",
        "stickers",
    )
    return {name: work / name / "model" for name in names} | {"shipped": shipped.SIGNS}


def main() -> None:
    given = options(__doc__, work={"type": Path, "required": True}, only={"nargs": "+"})
    models = variants(given.data, given.work)
    crops, classes = labelled_crops([given.data / "signs" / given.split])
    order = np.random.default_rng(0).permutation(len(crops))
    print("percent right / wrong and confident\n|", " | ".join(["", *ATTACKS]), "|")
    for name in given.only or models:
        stem = models[name]
        network = load_network(SignNet, stem.with_suffix(".safetensors")).requires_grad_(False)
        reader, cells = SignReader(stem.with_suffix(".onnx"), threads=1), []
        for attack in ATTACKS:
            rows = order[: _COUNTS.get(attack, _SLOW_COUNT)]
            rates = run_attack(attack, network, reader, crops[rows], classes[rows])
            cells.append(f"{100 * rates['right']['rate']:.0f} / {100 * rates['wrong']['rate']:.0f}")
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
