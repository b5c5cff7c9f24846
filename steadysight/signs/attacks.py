"""Attacks on the classifier. Gradients go through its defences; the exported file judges.

They work at the network's own size, where a change is worth at least as much as on a larger crop.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from tqdm import tqdm

from steadysight.attacks import descent, least_change, queries
from steadysight.attacks.objective import Objective
from steadysight.attacks.regions import Box
from steadysight.metrics.rates import Rate, rate_of
from steadysight.scene.arrays import Bools, Floats, Ints
from steadysight.signs.crops import LABELS, NOT_A_SIGN, SIDE, resized
from steadysight.signs.reader import SignReader
from steadysight.signs.sign_net import SignNet
from steadysight.signs.views import sign_mask, sticker_masks, viewed

EPSILON, DISTANCE, PIXELS, LOGO_EPSILON = 8 / 255, 0.5, 3, 48 / 255
_LAYOUTS, _VIEWS, _JUDGED_VIEWS = 4, 2, 5
_SEED = torch.zeros(1, dtype=torch.int64)  # the reader's own, which the attacker knows
Logs = Callable[[Tensor], Tensor]  # crops from 0 to 1, to the logarithm of each class's chance
Craft = Callable[[Logs, Tensor, Tensor, Generator], Tensor]  # given crops and their classes


def _lead(logs: Tensor, classes: Tensor) -> Tensor:
    """(N,) of the right class over the best other."""
    own = logs.gather(1, classes[:, None])[:, 0]
    return own - logs.scatter(1, classes[:, None], -1e4).amax(1)


def _doubt_of_wrong(logs: Tensor, classes: Tensor) -> Tensor:
    """(N,) lower as some wrong sign grows surer."""
    signs = logs[:, :NOT_A_SIGN].scatter(1, classes[:, None].clamp(max=NOT_A_SIGN - 1), -1e4)
    return -_lead(logs, signs.argmax(1))


def _together(each: Callable[[Tensor, int], Tensor]) -> Objective:
    return lambda x, draw: each(x, draw).sum().reshape(1, 1)


def fgsm(read: Logs, crops: Tensor, classes: Tensor, rng: Generator) -> Tensor:
    return descent.fgsm(_together(lambda x, _: _lead(read(x), classes)), crops, EPSILON)


def pgd(read: Logs, crops: Tensor, classes: Tensor, rng: Generator) -> Tensor:
    """The better of two runs: on the lead, and on the right class's own chance."""

    def chance(x: Tensor, draw: int) -> Tensor:
        return read(x).gather(1, classes[:, None])[:, 0]

    losses = (lambda x, _: _lead(read(x), classes), chance)
    first, second = (descent.pgd(_together(loss), crops, EPSILON, 25) for loss in losses)
    return torch.where((chance(first, 0) < chance(second, 0))[:, None, None, None], first, second)


def _singly(
    optimise: Callable[[Objective, Tensor, Generator], Tensor], distance: float | None
) -> Craft:
    def craft(read: Logs, crops: Tensor, classes: Tensor, rng: Generator) -> Tensor:
        found = []
        for crop, label in zip(crops.permute(0, 2, 3, 1), classes, strict=True):

            def margin(x: Tensor, draw: int, label: Tensor = label) -> Tensor:
                return _lead(read(x.permute(2, 0, 1)[None]), label[None])[None] + 1

            change = optimise(margin, crop, rng) - crop
            found.append(
                crop + change * min((distance or np.inf) / max(float(change.norm()), 1e-9), 1)
            )
        return torch.stack(found).permute(0, 3, 1, 2)

    return craft


def _zoo(margin: Objective, crop: Tensor, rng: Generator) -> Tensor:
    def tinted(cells: Tensor) -> Tensor:
        return (crop + (cells - 0.5).repeat_interleave(4, 0).repeat_interleave(4, 1)).clamp(0, 1)

    grey = torch.full((SIDE // 4, SIDE // 4, 3), 0.5)
    return tinted(queries.zoo(lambda x, draw: margin(tinted(x), draw), grey, 600, rng, 0.01))


def stickers(read: Logs, crops: Tensor, classes: Tensor, rng: Generator) -> Tensor:
    """RP2 (Eykholt et al., 2018): any colours in a few rectangles, fitted over viewpoints."""

    def doubts(x: Tensor, wanted: Tensor) -> Tensor:
        logs = read(viewed(x.repeat(_VIEWS, 1, 1, 1), rng, 0.6))
        return (
            _doubt_of_wrong(logs, wanted.repeat(_VIEWS)).clamp(min=-6).reshape(_VIEWS, -1).mean(0)
        )

    def fitted(start: Tensor, masks: Tensor, wanted: Tensor, steps: int) -> Tensor:
        region = Box.around(start, masks.expand_as(start))
        return descent.descend(
            _together(lambda x, _: doubts(x, wanted)), region, start, steps, (0.4, 0.05)
        )

    masks, many = sticker_masks(_LAYOUTS * len(crops), rng), classes.repeat(_LAYOUTS)
    tried = fitted(crops.repeat(_LAYOUTS, 1, 1, 1), masks, many, 30)
    best = doubts(tried, many).reshape(_LAYOUTS, -1).argmin(0) * len(crops) + torch.arange(
        len(crops)
    )
    return fitted(tried[best], masks[best], classes, 160)


def _logo(rng: Generator) -> np.ndarray:
    ground, disc, ink = (tuple(colour) for colour in rng.integers(256, size=(3, 3)).tolist())
    picture = Image.new("RGB", (96, 96), ground)
    pen = ImageDraw.Draw(picture)
    pen.ellipse((10, 10, 86, 86), disc)
    pen.text(
        (48, 48),
        "".join(rng.choice(list("AEFHKMNRW"), 2)),
        ink,
        ImageFont.load_default(38),
        "mm",
        stroke_width=1,
    )
    return np.asarray(picture)


def logo(read: Logs, crops: Tensor, classes: Tensor, rng: Generator) -> Tensor:
    """DARTS (Sitawarin et al., 2018): a logo that is no sign is made to read as each class."""
    logos = torch.from_numpy(resized([_logo(rng) for _ in classes]) / 255)

    def doubts(x: Tensor, draw: int) -> Tensor:
        return -_lead(read(viewed(x, rng, 0.6)), classes).clamp(max=6)

    region = Box.around(logos, LOGO_EPSILON * sign_mask().expand_as(logos))
    return descent.descend(_together(doubts), region, logos, 60, (0.4, 0.05))


ATTACKS: dict[str, Craft] = {
    "none": lambda read, crops, classes, rng: crops,
    "fgsm": fgsm,
    "pgd": pgd,
    "deepfool": _singly(lambda f, x, _: least_change.deepfool(f, x, 25), DISTANCE),
    "cw": _singly(lambda f, x, _: least_change.carlini_wagner(f, x, 30, 2, 0.3, 0.02), DISTANCE),
    "zoo": _singly(_zoo, 4 * DISTANCE),
    "one-pixel": _singly(lambda f, x, rng: queries.one_pixel(f, x, PIXELS, 400, rng), None),
    "stickers": stickers,
    "logo": logo,
}


def _outcomes(
    name: str, read: Logs, reader: SignReader, crops: Floats, classes: Ints
) -> tuple[Bools, Bools]:
    """(N, views) each: read as what it is, and read as something else."""
    rng, batches = np.random.default_rng(0), []
    for rows in tqdm(torch.split(torch.arange(len(crops)), 32), name, leave=False, disable=None):
        made = ATTACKS[name](
            read, torch.from_numpy(crops)[rows] / 255, torch.from_numpy(classes)[rows], rng
        ).detach()
        views = (
            [viewed(made, rng, 0.6) for _ in range(_JUDGED_VIEWS)]
            if name in ("stickers", "logo")
            else [made]
        )
        readings = (reader.of_resized((view * 255).round().contiguous().numpy()) for view in views)
        batches.append([[str(each.label) for each in view] for view in readings])
    labels = np.hstack(batches).T
    right = labels == np.array([[str(None if name == "logo" else LABELS[c])] for c in classes])
    return right, ~right & (labels != str(None))


def run_attack(
    name: str, network: SignNet, reader: SignReader, crops: Floats, classes: Ints
) -> dict[str, Rate]:
    """Physical attacks are judged from fresh viewpoints. For a logo, "wrong" is any sign at all.

    An ensemble is attacked with its floor and without, and each crop counts at its worst.
    """

    def logs(floored: bool, pixels: Tensor) -> Tensor:
        found: Tensor = network(pixels * 255, _SEED, floored)[0]
        return found

    tries = [
        _outcomes(name, partial(logs, floored), reader, crops, classes)
        for floored in (True, False)[: len(network.members)]
    ]
    right, wrong = np.stack(tries, 1)
    rows = np.arange(len(crops))
    groups = list(map(str, rows.repeat(right.shape[2])))
    return {
        "right": rate_of(right[right.sum(2).argmin(0), rows].flatten().tolist(), groups),
        "wrong": rate_of(wrong[wrong.sum(2).argmax(0), rows].flatten().tolist(), groups),
    }
