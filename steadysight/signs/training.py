"""Training the classifier of signs and lights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from steadysight.attacks.descent import descend
from steadysight.attacks.regions import Box
from steadysight.data.images import read_image
from steadysight.data.segmentation import open_segmentation
from steadysight.lidar.refiner import EMBEDDING
from steadysight.scene.arrays import Floats
from steadysight.scene.segments import VOID
from steadysight.signs.crops import LABELS, NOT_A_SIGN, SIDE, SIGN_SEGMENT, labelled_crops, resized
from steadysight.signs.sign_net import Member, SignNet
from steadysight.signs.views import sticker_masks, viewed
from steadysight.training.networks import train_network
from steadysight.training.stage import half_precision

_BATCH, _LEARNING_RATE = 48, 3e-3
_EPSILON, _ATTACK_STEPS, _STICKERED = 8 / 255, 2, 10  # the last, of each batch
_ODD_COLOURS = 0.08  # of signs; in some of GTSRB's crops, red has come out green
_DECLINED, _BLURRED = 0.6, 12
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


def _attacked(member: Member, crops: Tensor, classes: Tensor, rng: Generator) -> Tensor:
    """Most get noise, and some get stickers."""
    reach = torch.full_like(crops, _EPSILON)
    reach[:_STICKERED] = sticker_masks(_STICKERED, rng)
    noisy = torch.arange(len(crops)) >= _STICKERED
    region = Box.around(crops, reach)

    def margin(pixels: Tensor, draw: int) -> Tensor:
        logs = _logits(member, pixels).log_softmax(1)
        return (
            torch.logaddexp(
                logs.gather(1, classes[:, None])[:, 0], logs[:, NOT_A_SIGN] - 30 * noisy
            )
            .mean()
            .reshape(1, 1)
        )

    start = crops + reach * (2 * torch.rand_like(crops) - 1) * torch.rand(len(crops), 1, 1, 1) ** 2
    return descend(margin, region, start, _ATTACK_STEPS, (0.8, 0.4), 0.0)


def train_signs(
    network: SignNet,
    folders: Sequence[Path],
    scenes: Sequence[Path],
    adversarial: bool,
    teacher: SignNet | None,
    steps: int,
    out: Path,
) -> Path:
    """`scenes` are segmentation folders, for what is no sign. Only one member is `adversarial`."""
    pixels, labels = labelled_crops(folders)
    others = backgrounds(scenes)
    pixels, labels = (
        np.concatenate([pixels, others]) / 255,
        np.append(labels, [NOT_A_SIGN] * len(others)).astype(int),
    )
    chances = np.bincount(labels)[labels] ** -0.5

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

    def losses(member: Member, attacked: bool, rng: Generator) -> dict[str, Tensor]:
        crops, classes = batch(rng)
        if teacher is not None:  # defensive distillation (Papernot et al., 2016)
            soft = (teacher(crops * 255, torch.tensor([0]))[0].detach() / _TEMPERATURE).softmax(1)
            return {"taught": functional.cross_entropy(_logits(member, crops) / _TEMPERATURE, soft)}
        if not attacked:
            return {"clean": functional.cross_entropy(_logits(member, crops), classes)}
        both = _logits(member, torch.cat([crops, _attacked(member, crops, classes, rng)]))
        wanted = functional.one_hot(classes, both.shape[1]).float()
        # Under stickers it learns to decline, which is easier to make robust than being right.
        wanted[:_STICKERED] *= 1 - _DECLINED
        wanted[:_STICKERED, NOT_A_SIGN] += _DECLINED
        return {
            "clean": functional.cross_entropy(both[:_BATCH], classes),
            "attacked": functional.cross_entropy(both[_BATCH:], wanted),
        }

    def step(rng: Generator) -> dict[str, Tensor]:
        return {
            f"{name} {number}": loss
            for number, member in enumerate(network.members)
            if isinstance(member, Member)
            for name, loss in losses(member, adversarial and not number, rng).items()
        }

    about = {"crops": len(labels), "adversarial": adversarial, "distilled": teacher is not None}
    return train_network(network, step, out, steps, _LEARNING_RATE, about)
