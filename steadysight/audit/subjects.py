"""The detectors that a plan attacks, and the variants that its attacks are replayed on."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Lock

from tqdm import tqdm

from steadysight.attacks.attempt import Attacker
from steadysight.attacks.catalogue import Attack
from steadysight.attacks.surrogates import TRANSFER_MARGIN, surrogate
from steadysight.attacks.victims import Exported, Function, Victim
from steadysight.audit.plan import Plan
from steadysight.defences.switches import Defences
from steadysight.deploy import shipped
from steadysight.deploy.checkpoint import load_checkpoint
from steadysight.deploy.detector import Detector
from steadysight.deploy.export import export
from steadysight.fusion.model import Model

_ON_POINTS = ("point_purification", "voting", "mc_dropout", "ray_geometry", "obstacles")
_ON_PIXELS = ("resize_pad", "patch_suppression")
_IN_QUICK = ("ray_geometry", "obstacles", "resize_pad")
_QUICK_EFFORT = 0.4


class Subjects:
    """Exported files are kept in `folder`. Each runs on one thread, so that results repeat."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self.folder = plan, folder
        self._detectors: dict[str, Detector] = {}
        self._lock = Lock()

    @property
    def names(self) -> tuple[str, ...]:
        """Those that attacks are aimed at."""
        if self.plan.by_folder:
            return ("undefended",)
        return self.plan.against if self.plan.is_own else ("detector",)

    @property
    def main(self) -> str:
        """The one that is deployed, and that a gate judges."""
        return max(self.names, key="defended".__eq__) if self.plan.is_own else "detector"

    def ablations(self, attack: Attack) -> list[str]:
        """The defences that could matter to an attack, to be taken away one at a time."""
        plan = self.plan
        if not (plan.ablate and plan.is_own and "defended" in plan.against):
            return []
        names: tuple[str, ...] = _ON_PIXELS * attack.changes_image
        if attack.member != "camera":
            names += _ON_POINTS + ("health",) * attack.changes_image
        return [name for name in names if not plan.quick or name in _IN_QUICK]

    def prepare(self) -> None:
        """Export what is missing, and find any fault in the subject before the work starts."""
        attacks = [self.plan.attack(name) for name in self.plan.attacks]
        wanted = {*self.names, *(f"without-{d}" for a in attacks for d in self.ablations(a))}
        missing = [name for name in sorted(wanted - {"detector"}) if not self._path(name).exists()]
        for name in tqdm(missing, "exporting", leave=False, disable=None):
            export(self._model(name), self._path(name))
        self.victim(self.names[0])
        _ = self._surrogates

    def attacker(self, name: str, attack: Attack) -> Attacker:
        plan = self.plan
        effort = plan.effort * (_QUICK_EFFORT if plan.quick else 1)
        attacker = Attacker(
            self.victim(name, attack.member),
            effort,
            plan.seed,
            surrogates=self._surrogates,
            size_m=plan.size_m,
        )
        return replace(attacker, enough=TRANSFER_MARGIN) if plan.by_folder else attacker

    def victim(self, name: str, member: str | None = None) -> Victim:
        """The defended model is always taken whole, but for its camera branch."""
        if self.plan.detector:
            return Function.named(self.plan.detector, self.plan.min_score)
        with self._lock:
            if name not in self._detectors:
                self._detectors[name] = Detector(self._path(name), "cpu", 1, self.plan.min_score)
        member = member if name == "undefended" or member == "camera" else None
        model = None if self.plan.model else self._model(name)
        return Exported(self._detectors[name], model, member, self.plan.known_seed)

    def _path(self, name: str) -> Path:
        if name == "detector" and self.plan.model:
            return Path(self.plan.model)
        if name == "defended" and self.plan.checkpoint is None:
            return shipped.MODEL
        return self.folder / f"{name}.onnx"

    def _model(self, name: str) -> Model:
        model = copy(self._weights)
        off = {name.removeprefix("without-"): False} if name.startswith("without-") else {}
        model.defences = Defences.none() if name == "undefended" else Defences(**off)
        return model

    @cached_property
    def _weights(self) -> Model:
        return load_checkpoint(Path(self.plan.checkpoint or shipped.CHECKPOINT)).requires_grad_(
            False
        )

    @cached_property
    def _surrogates(self) -> tuple[Model, ...]:
        plan = self.plan
        if plan.surrogates:
            return tuple(surrogate(Path(path)) for path in plan.surrogates)
        # The shipped weights are a surrogate only for a detector that cannot be made from them.
        strangers = [shipped.CHECKPOINT] if plan.detector or plan.by_folder else []
        return (surrogate(), *map(surrogate, strangers))
