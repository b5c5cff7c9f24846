"""What is kept of one trial: verdicts, and for AP, the boxes. Records are plain JSON."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from steadysight.attacks.catalogue import Attack
from steadysight.attacks.goals import Findings
from steadysight.attacks.harness import is_fair
from steadysight.attacks.trials import Trial
from steadysight.data.sample import Sample
from steadysight.scene.objects import Objects

Record: TypeAlias = dict[str, Any]


def new_record(trial: Trial) -> Record:
    sample = trial.scene.sample
    return {
        "trial": trial.number,
        "frame": sample.name,
        "drive": sample.drive,
        "range_m": round(trial.goal.range_m, 1),
        "appear": trial.goal.appear,
        "label": trial.goal.label,
        "columns": {},
    }


def column(
    attack: Attack,
    trial: Trial,
    cut: float,
    clean: Findings,
    attacked: Sequence[Findings],
    controls: Sequence[Findings] = (),
) -> Record:
    """One detector's answers, with an entry of `attacked` for each budget."""
    before, cars = trial.goal.judge(clean, cut), trial.scene.cars
    entry: Record = {
        "fair": is_fair(trial.goal, before) and bool(attacked),
        "flat": clean.boxes.shape[1] == 4,
        "cars": [sum(not car.judge(clean, cut).success for car in cars), len(cars)],
        "clean": before._asdict(),
        "attacked": [trial.goal.judge(each, cut)._asdict() for each in attacked],
        "controls": [trial.goal.judge(each, cut)._asdict() for each in controls],
    }
    if attack.ruins_frame:
        entry["boxes"] = [stored(each) for each in (clean, *attacked)]
    return entry


def stored(findings: Findings) -> Record:
    return {
        "boxes": findings.boxes.astype(float).round(3).tolist(),
        "labels": findings.labels.tolist(),
        "scores": findings.scores.astype(float).tolist(),
        "spreads_m": None
        if findings.spreads_m is None
        else findings.spreads_m.astype(float).round(3).tolist(),
    }


def restored(entry: Record, flat: bool = False) -> Findings:
    spreads_m = None if entry["spreads_m"] is None else np.array(entry["spreads_m"])
    boxes = np.reshape(entry["boxes"], (-1, 4 if flat else 7))
    return Findings(
        boxes, np.array(entry["labels"], np.str_), np.array(entry["scores"]), spreads_m=spreads_m
    )


def objects_of(entry: Record, sample: Sample, flat: bool) -> Objects:
    """What `stored` kept, in the terms of the frame's labels."""
    found = restored(entry, flat)
    labels, boxes, scores = found.labels, found.boxes, found.scores
    if flat:
        return Objects.flat(labels, boxes, scores)
    return Objects.in_view(labels, boxes, scores, sample.calibration(), sample.image_hw())
