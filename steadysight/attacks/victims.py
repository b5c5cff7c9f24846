"""The detectors that can be attacked: an exported steadysight model, or anyone's function."""

import importlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import torch
from torch import Tensor

from steadysight.attacks.goals import NOTHING, Candidates, Findings, Goal
from steadysight.attacks.stand_in import StandIn
from steadysight.deploy.detector import Detector
from steadysight.fusion.model import Model
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame

# (points, image, draw) to candidates. Points are (N, 4), an image is (H, W, 3) from 0 to 255,
# and None stands for the frame's own.
Aim: TypeAlias = Callable[[Tensor | None, Tensor | None, int], Candidates]
KITTI_CLASSES = ("Car", "Pedestrian", "Cyclist")
_FIRST_ATTACKER_SEED = 1000


class Victim(Protocol):
    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def cut(self) -> float:
        """The least score that counts as a report."""

    @property
    def differentiable(self) -> bool: ...

    @property
    def sampling_key(self) -> Tensor | None:
        """See `crowding`; None if the attacker cannot know it."""

    def findings(self, frame: Frame) -> Findings: ...

    def aim(self, frame: Frame, goal: Goal | None) -> Aim:
        """With a goal, the candidates need only be right near it."""


@dataclass(frozen=True, eq=False)
class Exported:
    """Judged through `detector`'s file, and attacked through `model` if there is one.

    The attack is adaptive when `model` has the file's defences, and blind when it has none.
    member: "lidar", "early", "late" or "camera" in place of the joint vote.
    known_seed: the attacker uses the detector's own seed, and does not average over others.
    """

    detector: Detector
    model: Model | None = None
    member: str | None = None
    known_seed: bool = False

    @property
    def classes(self) -> tuple[str, ...]:
        return self.detector.config.classes

    @property
    def cut(self) -> float:
        return self.detector.min_score

    @property
    def differentiable(self) -> bool:
        return self.model is not None

    @property
    def sampling_key(self) -> Tensor | None:
        if self.model is None or self._seed is None:
            return None
        return self.model.sampling_key(torch.tensor([self._seed]))

    @property
    def _seed(self) -> int | None:
        seed = self.detector.seed
        return int(seed) if self.known_seed and seed != "secret" else None

    def findings(self, frame: Frame) -> Findings:
        outputs = self.detector.outputs(frame)
        member = None if self.member == "camera" else self.member
        every, kept = (self.detector.read(outputs, frame, cut, member) for cut in (0.0, self.cut))
        if self.member == "camera":
            assert every.camera is not None
            camera = every.camera
            return Findings(camera.boxes, camera.labels, camera.scores, healthy=kept.health.ok)
        others = np.vstack([kept.obstacles, *(each.box for each in kept.rejected)])
        spreads_m = np.linalg.norm(every.box_std[:, :3], axis=1)
        return Findings(every.boxes, every.labels, every.scores, others, kept.health.ok, spreads_m)

    def aim(self, frame: Frame, goal: Goal | None) -> Aim:
        if self.model is None:
            return queried(self, frame)
        stand_in = StandIn(self.model, frame, goal, self.member, self.cut)
        return lambda points, image, draw: stand_in(
            points, image, _FIRST_ATTACKER_SEED + draw if self._seed is None else self._seed
        )


@dataclass(frozen=True, eq=False)
class Function:
    """`detect(frame)` gives boxes, labels and scores; docs/audit.md has the whole contract."""

    detect: Callable[[Frame], Any]
    cut: float = 0.3
    sampling_key = None

    @classmethod
    def named(cls, name: str, cut: float = 0.3) -> "Function":
        return cls(imported(name), cut)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(getattr(self.detect, "classes", KITTI_CLASSES))

    @property
    def differentiable(self) -> bool:
        return hasattr(self.detect, "score")

    def findings(self, frame: Frame) -> Findings:
        # Copies, since detectors often change their input in place.
        image = None if frame.image is None else frame.image.copy()
        answer = self.detect(replace(frame, points=frame.points.copy(), image=image))
        if isinstance(answer, tuple | list):
            answer = getattr(answer, "_asdict", lambda: dict(zip(_KEYS, answer, strict=False)))()
        fields = (
            answer if isinstance(answer, Mapping) else {k: getattr(answer, k, None) for k in _KEYS}
        )
        return _checked(*(fields.get(key) for key in _KEYS))

    def aim(self, frame: Frame, goal: Goal | None) -> Aim:
        score = getattr(self.detect, "score", None)
        if score is None:
            return queried(self, frame)

        def scored(points: Tensor | None, image: Tensor | None, draw: int) -> Candidates:
            points = torch.tensor(frame.points) if points is None else points
            if image is None and frame.image is not None:
                image = torch.tensor(frame.image).float()
            boxes, logits = score(points, image, frame.calibration)
            if boxes.shape != (len(logits), 7) or logits.shape[1:] != (len(self.classes),):
                raise InputError(
                    f"score must give (K, 7) boxes and (K, {len(self.classes)}) logits"
                )
            if points.requires_grad and len(logits) and not logits.requires_grad:
                raise InputError("score's logits carry no gradient from the points")
            return Candidates(boxes.cpu(), logits.cpu() - float(np.log(self.cut / (1 - self.cut))))

        return scored


def imported(name: str) -> Any:
    """From "module:function", looking in the working folder first."""
    module, _, function = name.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        return getattr(importlib.import_module(module), function)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"cannot load {name}, as module:function ({error})") from None


_KEYS = ("boxes", "labels", "scores", "obstacles")


def _checked(boxes: Any, labels: Any, scores: Any, obstacles: Any) -> Findings:
    """A malformed answer would otherwise read as objects that were hidden, or ghosts refused."""
    if boxes is None or labels is None or scores is None:
        raise InputError("the detector must give boxes, labels and scores")
    boxes, scores = np.asarray(boxes, float), np.asarray(scores, float)
    if not all(isinstance(label, str) for label in labels):
        raise InputError('the detector\'s labels must be names, such as "Car", and not numbers')
    count = len(labels)
    if (count and boxes.shape != (count, 7)) or boxes.size != 7 * count or scores.shape != (count,):
        raise InputError(
            f"the detector gave {count} labels, {boxes.shape} boxes and {scores.shape} scores; "
            "expected N, (N, 7) and (N,)"
        )
    if not (np.isfinite(boxes).all() and ((scores >= 0) & (scores <= 1)).all()):
        raise InputError("the detector's boxes must be finite, and its scores from 0 to 1")
    others = np.reshape([] if obstacles is None else obstacles, (-1, 7))
    return Findings(boxes.reshape(-1, 7), np.array(labels, np.str_), scores, others)


def queried(victim: Victim, frame: Frame) -> Aim:
    """Candidates from a detector's answers alone."""

    def ask(points: Tensor | None, image: Tensor | None, draw: int) -> Candidates:
        found = victim.findings(changed(frame, points, image))
        logits = torch.tensor(np.append(found.scores, victim.cut)).float().logit(1e-7)
        named = np.char.lower(found.labels)[:, None] == np.char.lower(victim.classes)
        strengths = torch.where(torch.tensor(named), (logits[:-1] - logits[-1])[:, None], NOTHING)
        return Candidates(torch.tensor(found.boxes).float(), strengths)

    return ask


def changed(frame: Frame, points: Tensor | None = None, image: Tensor | None = None) -> Frame:
    """As a sensor would deliver it: pixels are whole numbers."""
    if points is not None:
        frame = replace(frame, points=points.detach().numpy())
    if image is not None:
        frame = replace(frame, image=image.detach().round().clamp(0, 255).byte().numpy())
    return frame
