"""Accuracy and reported uncertainty against what makes an object hard, and what the data lacks."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from steadysight.attacks.goals import Findings
from steadysight.attacks.trials import LabelledFrame
from steadysight.audit.conditions import CLEAN, Answers, severities
from steadysight.audit.plan import Plan
from steadysight.audit.records import restored
from steadysight.corruptions.catalogue import CORRUPTIONS
from steadysight.data.sample import Sample
from steadysight.metrics.rates import rate_of
from steadysight.scene.boxes import is_vehicle
from steadysight.scene.overlap import iou_3d

_MIN_OBJECTS = 20  # with fewer, a row is a gap in the data
_CROWD_M = 6.0
# Each factor's rows, by the value at which they end.
_BANDS: dict[str, dict[str, float]] = {
    "range": {"0-15 m": 15, "15-30 m": 30, "30-50 m": 50, "over 50 m": math.inf},
    "occlusion": {"none": 0.5, "partly": 1.5, "largely": 2.5, "unknown": math.inf},
    "light": {"dark": 45, "dim": 85, "bright": 150, "glaring": math.inf},  # mean pixel
    "crowding": {"alone": 0.5, "1-2 near": 2.5, "3 or more near": math.inf},
    "visibility": {"as recorded": math.inf},
}


class _Sighting(NamedTuple):
    drive: str
    found: bool
    error_m: float  # of the centre; NaN where the object was not found
    spread_m: float  # as reported; NaN too for a detector that reports none


def coverage(
    plan: Plan, samples: Sequence[Sample], answers: Answers, classes: Sequence[str]
) -> dict[str, Any]:
    rows: dict[str, dict[str, list[_Sighting]]] = {
        factor: {band: [] for band in bands} for factor, bands in _BANDS.items()
    }
    rows["class"] = {name: [] for name in classes}
    fog, night = (
        [CORRUPTIONS[kind].levels[severity - 1] for severity in severities(plan)]
        for kind in ("fog", "night")
    )
    made = [("visibility", f"{math.log(20) / level:.0f} m, simulated fog") for level in fog]
    made += [("light", f"{level:g} of daylight, simulated") for level in night]
    for sample, clean, *others in zip(samples, *map(answers, (CLEAN, "fog", "night")), strict=True):
        scene, labels = LabelledFrame.of(sample), sample.labels()
        labels = labels.where(labels.named(*classes))
        boxes, image = labels.lidar_boxes(sample.calibration()), scene.frame.image
        everyone = np.reshape([goal.box[:2] for goal in scene.truth], (-1, 2))
        seen = [
            list(_sightings(sample, labels.names, boxes, restored(entry), plan.min_score))
            for entry in (*clean, *others[0], *others[1])
        ]
        for index, (box, sighting) in enumerate(zip(boxes, seen[0], strict=True)):
            values = {
                "range": np.hypot(*box[:2]),
                "occlusion": labels.occlusion[index] % 4,
                "crowding": (np.linalg.norm(everyone - box[:2], axis=1) < _CROWD_M).sum() - 1,
                "visibility": 0,
            } | ({} if image is None else {"light": image[::8, ::8].mean()})
            for factor, value in values.items():
                rows[factor][
                    next(band for band, end in _BANDS[factor].items() if value < end)
                ].append(sighting)
            rows["class"][
                next(c for c in classes if c.lower() == labels.names[index].lower())
            ].append(sighting)
        for (factor, band), sightings in zip(made, seen[1:], strict=True):
            rows[factor].setdefault(band, []).extend(sightings)
    gaps = [
        f"{factor}: {band} has {len(sightings)} objects"
        for factor, bands in rows.items()
        for band, sightings in bands.items()
        if len(sightings) < _MIN_OBJECTS and (factor, band) not in made and band != "unknown"
    ]
    factors = {
        factor: {band: _row(each) for band, each in bands.items()} for factor, bands in rows.items()
    }
    return {
        "factors": factors,
        "gaps": [
            *gaps,
            "visibility: labels do not give the weather, so only simulated fog varies it",
        ],
    }


def _sightings(
    sample: Sample, names: Any, boxes: Any, found: Findings, cut: float
) -> Iterator[_Sighting]:
    for name, box in zip(names, boxes, strict=True):
        fits = (
            iou_3d(found.boxes, box)
            * (np.char.lower(found.labels) == name.lower())
            * (found.scores >= cut)
        )
        if fits.max(initial=0) < (0.5 if is_vehicle(box) else 0.25):
            yield _Sighting(sample.drive, False, math.nan, math.nan)
            continue
        best = fits.argmax()
        spread_m = math.nan if found.spreads_m is None else found.spreads_m[best]
        yield _Sighting(
            sample.drive, True, float(np.linalg.norm(found.boxes[best, :3] - box[:3])), spread_m
        )


def _row(sightings: list[_Sighting]) -> dict[str, Any]:
    def median(values: list[float]) -> float | None:
        known = [value for value in values if not math.isnan(value)]
        return float(np.median(known)) if known else None

    return {
        "found": rate_of([s.found for s in sightings], [s.drive for s in sightings]),
        "error_m": median([s.error_m for s in sightings]),
        "spread_m": median([s.spread_m for s in sightings]),
    }
