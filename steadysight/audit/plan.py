"""Everything that decides an audit's results. It is saved with them, and sent to workers."""

from dataclasses import dataclass, replace
from typing import Any

from steadysight.attacks.catalogue import ATTACKS, Attack
from steadysight.scene.errors import InputError

FORMAT_VERSION = 1
MAX_TRIALS = 10_000
_QUICK = {
    "object-roof": 4,
    "object-road": 4,
    "replay": 6,
    "spoof": 4,
    "frustum": 2,
    "shadow": 3,
    "removal": 3,
    "shift": 2,
    "trajectory": 2,
    "fgsm": 2,
    "pgd": 3,
    "pgd-vote": 2,
    "transfer": 2,
    "patch-vanish": 3,
}


@dataclass(frozen=True)
class Plan:
    dataset: str
    split: str | None = None
    fit_split: str | None = None  # for objects and patches; by default `train`, if there is one
    attacks: tuple[str, ...] = tuple(ATTACKS)
    conditions: bool = True  # weather and sensor faults
    trials: int | None = None  # of each attack, in place of its usual number
    budgets: tuple[float, ...] | None = None
    quick: bool = False
    effort: float = 1.0
    seed: int = 0
    min_score: float = 0.3
    # The subject: the shipped model, unless one of these four is given.
    checkpoint: str | None = None
    model: str | None = None  # an exported file alone, so there are no gradients
    detector: str | None = None  # module:function
    by_folder: bool = False  # a detector that is run elsewhere, on files
    against: tuple[str, ...] = ("undefended", "defended")
    known_seed: bool = False
    surrogates: tuple[str, ...] = ()
    size_m: tuple[float, float, float] | None = None
    ablate: bool = True

    def __post_init__(self) -> None:
        if sum(map(bool, (self.checkpoint, self.model, self.detector, self.by_folder))) > 1:
            raise InputError("name one subject: a checkpoint, a model, a detector or a folder")
        if self.trials is not None and not 1 <= self.trials <= MAX_TRIALS:
            raise InputError(f"the number of frames must be from 1 to {MAX_TRIALS:,}")
        if not (0 < self.effort <= 1000 and 0 < self.min_score < 1 and 0 <= self.seed < 2**30):
            raise InputError(
                "effort must be over 0 and at most 1000, the least score between 0 and 1, "
                "and the seed from 0 to 2**30"
            )
        if self.size_m and not all(0.05 <= side <= 5 for side in self.size_m):
            raise InputError("an object's sides must be from 0.05 to 5 m")
        for name in self.attacks:
            if name not in ATTACKS:
                raise InputError(f"unknown attack {name!r}; choose from {', '.join(ATTACKS)}")
            attack = self.attack(name)
            least, most = attack.limits
            if not all(least <= budget <= most for budget in attack.budgets):
                raise InputError(
                    f"a budget for {name} must be from {least:g} to {most:g} ({attack.unit})"
                )

    @classmethod
    def quick_look(cls, **settings: Any) -> "Plan":
        return cls(**{"attacks": tuple(_QUICK), "quick": True, **settings})

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Plan":
        settings: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in values.items()
        }
        return cls(**settings)

    @property
    def is_own(self) -> bool:
        """Whether the subject is a model whose defences can be switched."""
        return not (self.model or self.detector or self.by_folder)

    def attack(self, name: str) -> Attack:
        attack = ATTACKS[name]
        if self.quick:
            ends = (
                attack.budgets[-1:] if name.startswith(("object", "patch")) else attack.budgets[-2:]
            )
            attack = replace(attack, trials=_QUICK.get(name, 2), budgets=ends)
        budgets = tuple(sorted(set(self.budgets))) if self.budgets else attack.budgets
        return replace(attack, trials=self.trials or attack.trials, budgets=budgets)
