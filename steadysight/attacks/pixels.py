"""The image optimisers, aimed at a detector."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from steadysight.attacks import descent, least_change, queries
from steadysight.attacks.attempt import Attempt
from steadysight.attacks.goals import havoc
from steadysight.attacks.objective import Objective, averaged
from steadysight.attacks.stand_in import StandIn
from steadysight.attacks.victims import changed
from steadysight.defences.image_purification import rounded
from steadysight.scene.frame import Frame

_ZOO_CELLS = 6  # along each side of the object; ZOO's reduced attack space
_CONTEXT = 0.3  # of an object's size on each side, for attacks that stay near it


def _on_everything(attempt: Attempt) -> Objective:
    """A targeted attack has one goal. An untargeted one hides its car and ruins the frame's AP."""
    goal, victim = attempt.goal, attempt.attacker.victim
    if goal.appear:
        return lambda x, draw: attempt.margins(None, x * 255, draw)
    if "whole" not in attempt.memo:
        attempt.memo["whole"] = victim.aim(attempt.frame, None)
    truth = [goal, *(each for each in attempt.trial.scene.truth if each.label == goal.label)]
    return lambda x, draw: havoc(attempt.memo["whole"](None, x * 255, draw), victim.classes, truth)


def fgsm(attempt: Attempt, levels: float) -> Frame:
    best = descent.fgsm(averaged(_on_everything(attempt), 3), attempt.pixels, int(levels) / 255)
    return changed(attempt.frame, image=best * 255)


def pgd(attempt: Attempt, levels: float) -> Frame:
    steps = attempt.attacker.steps(16)
    best = descent.pgd(_on_everything(attempt), attempt.pixels, int(levels) / 255, steps)
    return changed(attempt.frame, image=best * 255)


def transfer(attempt: Attempt, levels: float) -> Frame:
    """PGD on other models' camera branches in turn. The victim is never asked."""
    surrogates, goal = attempt.attacker.surrogates, attempt.goal
    stand_ins = [StandIn(model, attempt.frame, None, "camera", 0.3) for model in surrogates]
    truth = [goal, *(each for each in attempt.trial.scene.truth if each.label == goal.label)]

    def objective(x: Tensor, draw: int) -> Tensor:
        stand_in = stand_ins[draw % len(stand_ins)]
        return havoc(stand_in(None, x * 255, draw), stand_in.model.config.classes, truth)

    best = descent.pgd(objective, attempt.pixels, int(levels) / 255, attempt.attacker.steps(16))
    return changed(attempt.frame, image=best * 255)


def _near_goal(attempt: Attempt, context: float) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The pixels round the goal, and the way to put others in their place, from 0 to 255."""
    pixels, rectangle = attempt.pixels, attempt.goal.rectangle.reshape(2, 2)
    grown = rectangle + np.outer([-context, context], rectangle[1] - rectangle[0])
    (left, top), (right, bottom) = grown.round().clip(0, pixels.shape[1::-1]).astype(int)
    whole = pixels * 255

    def image(crop: Tensor) -> Tensor:
        new = whole.clone()
        new[top:bottom, left:right] = rounded(crop * 255)
        return new

    return pixels[top:bottom, left:right], image


def _within(attempt: Attempt, image: Tensor, distance: float) -> Frame:
    """Scale a change down to the budget. Rounding is towards no change, so it cannot add to it."""
    clean = torch.tensor(attempt.frame.image).float()
    change = image.round() - clean
    change = change * (distance * 255 / change.norm().clamp(min=1e-9)).clamp(max=1)
    return changed(attempt.frame, image=clean + change.trunc())


def _least_change(
    optimise: Callable[[Attempt, Objective, Tensor], Tensor], draws: int
) -> Callable[[Attempt, float], Frame]:
    def craft(attempt: Attempt, distance: float) -> Frame:
        if "least" not in attempt.memo:
            crop, image = _near_goal(attempt, _CONTEXT)
            firm = averaged(
                lambda x, draw: attempt.margins(None, image(x), draw) + attempt.enough, draws
            )
            attempt.memo["least"] = image(optimise(attempt, firm, crop))
        return _within(attempt, attempt.memo["least"], distance)

    return craft


deepfool = _least_change(
    lambda attempt, firm, x: least_change.deepfool(firm, x, attempt.attacker.steps(30), 0.1), 3
)
carlini_wagner = _least_change(
    lambda attempt, firm, x: least_change.carlini_wagner(
        firm, x, attempt.attacker.steps(20), 2, 3.0
    ),
    2,
)


def zoo(attempt: Attempt, distance: float) -> Frame:
    if "least" not in attempt.memo:
        crop, image = _near_goal(attempt, 0.0)

        def tinted(cells: Tensor) -> Tensor:
            tint = functional.interpolate(cells[None] - 0.5, crop.shape[:2], mode="nearest")
            return image((crop + tint[0].permute(1, 2, 0)).clamp(0, 1))

        cells = queries.zoo(
            lambda x, draw: attempt.margins(None, tinted(x), draw) + attempt.enough / 3,
            torch.full((3, _ZOO_CELLS, _ZOO_CELLS), 0.5),
            attempt.attacker.steps(300),
            attempt.rng(),
            0.06,
        )
        attempt.memo["least"] = tinted(cells)
    return _within(attempt, attempt.memo["least"], distance)


def one_pixel(attempt: Attempt, count: float) -> Frame:
    crop, image = _near_goal(attempt, 0.0)
    best = queries.one_pixel(
        lambda x, draw: attempt.margins(None, image(x), draw) + attempt.enough / 3,
        crop,
        int(count),
        attempt.attacker.steps(120),
        attempt.rng(),
    )
    return changed(attempt.frame, image=image(best))
