"""One attacker at work on one trial."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from steadysight.attacks.goals import Goal
from steadysight.attacks.queries import ask
from steadysight.attacks.trials import Trial
from steadysight.attacks.victims import Aim, Victim
from steadysight.fusion.model import Model
from steadysight.scene.frame import Frame


@dataclass(frozen=True, eq=False)
class Attacker:
    victim: Victim
    effort: float = 1.0  # multiplies steps and queries
    seed: int = 0
    enough: float = 2.0  # logits of margin to stop at, so that a win outlasts another seed
    surrogates: tuple[Model, ...] = ()  # for transfer
    size_m: tuple[float, float, float] | None = None  # of an object, in place of its usual size

    def steps(self, usual: int) -> int:
        return max(round(usual * self.effort), 2)


@dataclass(eq=False)
class Attempt:
    attacker: Attacker
    trial: Trial
    memo: dict[str, Any] = field(default_factory=dict)  # work that serves several budgets

    @property
    def frame(self) -> Frame:
        return self.trial.scene.frame

    @property
    def goal(self) -> Goal:
        return self.trial.goal

    @property
    def enough(self) -> float:
        return self.attacker.enough

    @cached_property
    def points(self) -> Tensor:
        return torch.tensor(self.frame.points)

    @property
    def pixels(self) -> Tensor:
        """From 0 to 1, as the optimisers want them."""
        return torch.tensor(self.frame.image) / 255

    @cached_property
    def aim(self) -> Aim:
        return self.attacker.victim.aim(self.frame, self.goal)

    def rng(self) -> Generator:
        """Fresh at each call, so that a result does not depend on what was tried before it."""
        return np.random.default_rng([self.attacker.seed, self.trial.number, 1])

    def margins(self, points: Tensor | None, image: Tensor | None, draw: int) -> Tensor:
        return self.goal.margins(self.aim(points, image, draw), self.attacker.victim.classes)

    def ask(self, points: Tensor, draw: int = 0) -> float:
        """One query: the shortfall on another scan."""
        return ask(lambda x, each: self.margins(x, None, each), points, draw)
