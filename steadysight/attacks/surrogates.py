"""The models that transfer attacks are made on."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

from steadysight.attacks.attempt import Attempt
from steadysight.attacks.goals import Findings, Goal
from steadysight.attacks.stand_in import StandIn
from steadysight.attacks.victims import Aim
from steadysight.defences.switches import Defences
from steadysight.deploy import shipped
from steadysight.deploy.checkpoint import load_checkpoint, load_shipped, load_tensors
from steadysight.fusion.model import Model
from steadysight.scene.frame import Frame

TRANSFER_MARGIN = 8.0  # a narrow win over one model seldom carries over to another


def surrogate(checkpoint: Path | None = None) -> Model:
    """By default, a camera network and a sparse LiDAR branch, trained apart from the shipped."""
    model = load_shipped("sparse") if checkpoint is None else load_checkpoint(checkpoint)
    model.requires_grad_(False)
    if checkpoint is None:
        model.camera.load_state_dict(load_tensors(shipped.SURROGATE_CAMERA)[0])
    # Noise that outlasts random resizing also transfers better (Xie et al., 2019).
    model.defences = replace(Defences.none(), resize_pad=True)
    return model


@dataclass(frozen=True, eq=False)
class _Practice:
    """Surrogates in the victim's place, taking turns. They give gradients and never a verdict."""

    models: tuple[Model, ...]
    cut: float
    differentiable = True
    sampling_key = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.models[0].config.classes

    def findings(self, frame: Frame) -> Findings:
        raise TypeError("a surrogate does not judge")

    def aim(self, frame: Frame, goal: Goal | None) -> Aim:
        stand_ins = [StandIn(model, frame, goal, "lidar", self.cut) for model in self.models]
        return lambda points, image, draw: stand_ins[draw % len(stand_ins)](points, image, draw)


def transferred(craft: Callable[[Attempt, float], Frame]) -> Callable[[Attempt, float], Frame]:
    """A LiDAR attack made on the surrogates, with the usual defences. The victim is never asked."""

    def on_surrogates(attempt: Attempt, budget: float) -> Frame:
        models = tuple(map(copy, attempt.attacker.surrogates))
        for model in models:
            model.defences = Defences()
        practice = _Practice(models, attempt.attacker.victim.cut)
        attacker = replace(attempt.attacker, victim=practice, enough=TRANSFER_MARGIN)
        return craft(Attempt(attacker, attempt.trial, attempt.memo), budget)

    return on_surrogates
