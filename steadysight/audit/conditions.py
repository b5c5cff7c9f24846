"""The detector under weather and sensor faults: AP retained, and consistency without labels."""

import heapq
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from steadysight.attacks.goals import Findings, is_at
from steadysight.attacks.trials import CAR
from steadysight.audit.frames import frames_of
from steadysight.audit.plan import Plan
from steadysight.audit.records import Record, objects_of, restored, stored
from steadysight.audit.subjects import Subjects
from steadysight.corruptions.catalogue import CORRUPTIONS, HELD_OUT, SEVERITIES, corrupt
from steadysight.data.sample import Sample
from steadysight.metrics.average_precision import mean_ap
from steadysight.metrics.matching import Corpus

CLEAN = "clean"
_FRAMES, _QUICK_FRAMES, _QUICK_SEVERITIES = 80, 4, (4,)
_FIRM = 0.2  # above the cut; a box that hovers at the cut may come and go
_WORST = 10


def severities(plan: Plan) -> tuple[int, ...]:
    return _QUICK_SEVERITIES if plan.quick else SEVERITIES


def condition_samples(plan: Plan) -> list[Sample]:
    count = plan.trials or (_QUICK_FRAMES if plan.quick else _FRAMES)
    return frames_of(plan).judged[:count] if plan.conditions and not plan.by_folder else []


class ConditionJob(NamedTuple):
    kind: str
    number: int  # of the frame

    @property
    def name(self) -> str:
        return f"{self.kind}, frame number {self.number}"

    @property
    def path(self) -> str:
        return f"work/conditions/{self.kind}/{self.number:06}.json"

    def files(self, subjects: Subjects, folder: Path) -> dict[str, bytes]:
        plan, victim = subjects.plan, subjects.victim(subjects.main)
        sample = condition_samples(plan)[self.number]
        frames = [sample.frame()]
        if plan.attacks:  # a bad label file then spoils this frame, and not the whole report
            sample.labels()
        if self.kind != CLEAN:
            seed = plan.seed * 100_003 + self.number
            frames = [
                corrupt(frames[0], self.kind, severity, seed) for severity in severities(plan)
            ]
        return {
            self.path: json.dumps([stored(victim.findings(frame)) for frame in frames]).encode()
        }


Answers = Callable[[str], list[list[Record]]]  # for a kind: by frame, then by severity


def retention(plan: Plan, samples: Sequence[Sample], answers: Answers) -> dict[str, Any]:
    """Car mean AP under each corruption, as a share of that on the clean frames."""
    labels = [sample.labels() for sample in samples]

    def scores(kind: str) -> list[float]:
        found = [
            [
                objects_of(entry, sample, False)
                for entry, sample in zip(entries, samples, strict=True)
            ]
            for entries in zip(*answers(kind), strict=True)
        ]
        return [mean_ap(Corpus(labels, each), CAR, ["all"] * len(samples))[0] for each in found]

    (clean,) = scores(CLEAN)
    kinds: dict[str, dict[str, Any]] = {}
    for kind, corruption in CORRUPTIONS.items():
        values = scores(kind)
        kinds[kind] = {
            "unit": corruption.unit,
            "levels": [corruption.levels[severity - 1] for severity in severities(plan)],
            "ap": values,
            "retained": float(np.mean(values)) / clean if clean else None,
            "held_out": kind in HELD_OUT,
        }

    def mean(*held_out: bool) -> float | None:
        shares = [kind["retained"] for kind in kinds.values() if kind["held_out"] in held_out]
        return float(np.mean(shares)) if clean else None

    return {
        "clean_ap": clean,
        "retained": mean(False, True),
        "retained_trained": mean(False),
        "retained_held_out": mean(True),
        "kinds": kinds,
    }


def unmatched(ours: Findings, theirs: Findings, cut: float) -> tuple[int, int]:
    """How many of our firm boxes they do not report, and how many firm boxes we have."""
    firm, reported = ours.scores >= min(cut + _FIRM, (1 + cut) / 2), theirs.scores >= cut
    same = is_at(ours.boxes[firm, None], theirs.boxes[reported])
    same &= ours.labels[firm, None] == theirs.labels[reported]
    return int((~same.any(1)).sum()), int(firm.sum())


def consistency(plan: Plan, samples: Sequence[Sample], answers: Answers) -> dict[str, Any]:
    """The same scene should give the same objects, whatever the conditions."""
    clean = [restored(entries[0]) for entries in answers(CLEAN)]
    kinds, worst = {}, [(0, 0, "", 0)] * len(samples)
    for kind in CORRUPTIONS:
        changed = total = 0
        for number, entries in enumerate(answers(kind)):
            for severity, after in zip(severities(plan), map(restored, entries), strict=True):
                lost, before_count = unmatched(clean[number], after, plan.min_score)
                gained, after_count = unmatched(after, clean[number], plan.min_score)
                changed, total = changed + lost + gained, total + before_count + after_count
                worst[number] = max(worst[number], (lost + gained, lost, kind, severity))
        kinds[kind] = 1 - changed / total if total else None
    ranked = heapq.nlargest(_WORST, zip(worst, (sample.name for sample in samples), strict=True))
    return {
        "kinds": kinds,
        "worst_frames": [
            {"frame": name, "kind": kind, "severity": severity, "lost": lost, "gained": both - lost}
            for (both, lost, kind, severity), name in ranked
            if both
        ],
    }
