"""Training the classifier of signs and lights."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from steadysight.data.images import read_image
from steadysight.data.segmentation import open_segmentation
from steadysight.lidar.refiner import EMBEDDING
from steadysight.scene.arrays import Floats
from steadysight.scene.segments import VOID
from steadysight.signs.crops import LABELS, NOT_A_SIGN, SIDE, SIGN_SEGMENT, labelled_crops, resized
from steadysight.signs.hardening import Stickered, noised
from steadysight.signs.sign_net import Member, SignNet
from steadysight.signs.views import viewed
from steadysight.training.networks import train_network
from steadysight.training.stage import half_precision

_BATCH, _LEARNING_RATE = 48, 3e-3
_CLEAN, _STICKERED, _CLEAN_WEIGHT, _STICKER_WEIGHT = 16, 24, 0.4, 0.5
_ODD_COLOURS = 0.08  # of signs; in some of GTSRB's crops, red has come out green
_BLURRED = 12
_BACKGROUNDS, _TEMPERATURE = 2000, 4.0
_MIRRORED = {19: 20, 33: 34, 36: 37, 38: 39}  # each is the other's mirror image
_MIRRORED |= {b: a for a, b in _MIRRORED.items()}
_MIRRORED |= {same: same for same in (11, 12, 13, 15, 17, 18, 22, 26, 30, 35, 43, 44, 45, 46)}


def backgrounds(folders: Sequence[Path]) -> Floats:
    """Crops of segmented street scenes that hold no sign."""
    sources, rng, crops = (
        [s for f in folders for s in open_segmentation(f)],
        np.random.default_rng(0),
        [],
    )
    for source in sources:
        image, segments = read_image(source.image_path), source.segments()
        for _ in range(_BACKGROUNDS // len(sources) + 1):
            size = np.minimum(
                rng.integers(14, 80) * rng.uniform(0.6, 1.2, 2), segments.shape
            ).astype(int)
            top, left = (rng.random(2) * (0.7, 1) * (segments.shape - size)).astype(int)
            window = np.s_[top : top + size[0], left : left + size[1]]
            if not np.isin(segments[window], (SIGN_SEGMENT, VOID)).any():
                crops.append(image[window])
    return resized(crops)


def _logits(member: Member, crops: Tensor) -> Tensor:
    with half_precision(crops.device):
        rgb = (crops * 255).contiguous(memory_format=torch.channels_last)
        logits: Tensor = member(rgb, torch.rand(1, len(crops), EMBEDDING))[0]
    return logits


def train_signs(
    network: SignNet,
    folders: Sequence[Path],
    scenes: Sequence[Path],
    hardening: Collection[str],
    teacher: SignNet | None,
    steps: int,
    out: Path,
) -> Path:
    """`scenes` are segmentation folders, for what is no sign.

    Of `hardening`, "stickers" is for every member, and "adversarial" for the first.
    """
    pixels, labels = labelled_crops(folders)
    others = backgrounds(scenes)
    pixels, labels = (
        np.concatenate([pixels, others]) / 255,
        np.append(labels, [NOT_A_SIGN] * len(others)).astype(int),
    )
    chances = np.bincount(labels)[labels] ** -0.5
    pools: dict[int, Stickered] = {}

    def batch(rng: Generator) -> tuple[Tensor, Tensor]:
        rows = rng.choice(len(labels), _BATCH, p=chances / chances.sum())
        crops, classes = pixels[rows], labels[rows]
        for row in np.flatnonzero(np.isin(classes, list(_MIRRORED)) & (rng.random(_BATCH) < 0.5)):
            crops[row], classes[row] = crops[row, :, :, ::-1], _MIRRORED[classes[row]]
        odd = (classes < LABELS.index("red")) & (rng.random(_BATCH) < _ODD_COLOURS)
        crops[odd] = crops[odd][:, [1, 0, 2]]
        views = viewed(torch.from_numpy(crops), rng, 1.3)
        views = views ** views.new_tensor(np.exp(rng.normal(0, 0.25, (_BATCH, 1, 1, 1))))
        # Some are blurred, by distance or by motion.
        small = functional.interpolate(
            views[-_BLURRED:], rng.integers(10, 26, 2).tolist(), mode="area"
        )
        views[-_BLURRED:] = functional.interpolate(small, SIDE, mode="bilinear")
        return views, torch.from_numpy(classes)

    def losses(number: int, member: Member, rng: Generator) -> dict[str, Tensor]:
        (crops, classes), logits = batch(rng), partial(_logits, member)
        if teacher is not None:  # defensive distillation (Papernot et al., 2016)
            soft = (teacher(crops * 255, torch.tensor([0]))[0].detach() / _TEMPERATURE).softmax(1)
            return {"taught": functional.cross_entropy(logits(crops) / _TEMPERATURE, soft)}
        parts, clean_weight = {"clean": crops}, 1.0
        if "adversarial" in hardening and not number:
            parts = {"clean": crops[:_CLEAN], "noise": noised(logits, crops, classes)}
            clean_weight = _CLEAN_WEIGHT
        if "stickers" in hardening:
            # Each round has its own generator, and starts afresh so that a run can resume.
            if number not in pools or pools[number].rng is not rng:
                pools[number] = Stickered(crops[:_STICKERED], classes[:_STICKERED], rng)
            parts["stickers"] = pools[number].views(crops, classes)
        joined = logits(torch.cat(list(parts.values())))  # one batch, for its statistics
        found = {
            name: pools[number].loss(part) * _STICKER_WEIGHT
            if name == "stickers"
            else functional.cross_entropy(part, classes[: len(part)])
            for name, part in zip(
                parts, torch.split(joined, list(map(len, parts.values()))), strict=True
            )
        }
        return found | {"clean": found["clean"] * clean_weight}

    def step(rng: Generator) -> dict[str, Tensor]:
        return {
            f"{name} {number}": loss
            for number, member in enumerate(network.members)
            if isinstance(member, Member)
            for name, loss in losses(number, member, rng).items()
        }

    about = {"crops": len(labels), "hardening": sorted(hardening), "distilled": teacher is not None}
    return train_network(network, step, out, steps, _LEARNING_RATE, about)
