"""Setting a detector's and the tracker's output against labels."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from tqdm import tqdm

from steadysight.data.sample import Sample
from steadysight.deploy.detector import Detector
from steadysight.safety.error_bounds import LEVELS, QUANTITIES, RANGES_M, ErrorBounds
from steadysight.safety.sequences import follow
from steadysight.safety.tracker import Tracker
from steadysight.safety.tracks import Tracks
from steadysight.scene.arrays import Floats, Ints
from steadysight.scene.boxes import transform_points, wrap_angle
from steadysight.scene.errors import InputError
from steadysight.scene.objects import Objects
from steadysight.scene.overlap import footprint_intersection_m2
from steadysight.scene.pairing import best_pairs
from steadysight.scene.result import Result

_MAX_OFFSET_M = 2.0  # beyond it, a box is of something else
_SPAN = 2  # frames on each side, for a label's velocity
_AS_CLASS = {"Van": "Car", "Truck": "Car", "Person_sitting": "Pedestrian"}


@dataclass
class Errors:
    """Values are kept by quantity."""

    ratios: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    owners: dict[str, list[tuple[str, int]]] = field(default_factory=lambda: defaultdict(list))
    spreads: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    confusions: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    sightings: list[tuple[float, bool]] = field(default_factory=list)  # range, and if reported

    def add(self, quantity: str, who: tuple[str, int], error: Floats, spread: Floats) -> None:
        self.ratios[quantity] += (np.abs(error) / spread).tolist()
        self.spreads[quantity] += spread.tolist()
        self.owners[quantity] += [who] * len(error)

    def _widths(self, quantity: str) -> list[float]:
        """Quantiles in which each object counts once, however long it stayed in view."""
        looks, order = Counter(self.owners[quantity]), np.argsort(self.ratios[quantity])
        weights = np.array([1 / looks[who] for who in self.owners[quantity]])[order]
        places = np.searchsorted(weights.cumsum() / len(looks), 1 - np.array(LEVELS[1:]))
        return [0.0, *np.array(self.ratios[quantity])[order[places]].round(3)]

    def bounds(self) -> ErrorBounds:
        if missing := [name for name in QUANTITIES if not self.ratios[name]]:
            raise InputError(
                f"nothing measured the {missing[0]}; speed needs KITTI sequences with poses"
            )
        range_m, reported = np.reshape(self.sightings, (-1, 2)).T
        return ErrorBounds(
            {name: self._widths(name) for name in QUANTITIES},
            {name: len(set(self.owners[name])) for name in QUANTITIES},
            {name: dict(counts) for name, counts in sorted(self.confusions.items())},
            # A range that no object reached is not known to be seen.
            [
                round(1 - reported[range_m < r].mean(), 4)
                if (range_m >= r - 10).any() and (range_m < r).any()
                else 1.0
                for r in RANGES_M
            ],
            {name: round(float(np.median(self.spreads[name])), 3) for name in QUANTITIES},
        )


def _paired(truth: Floats, found: Floats) -> zip[tuple[int, int]]:
    offset_m = np.linalg.norm(truth[:, None, :2] - found[:, :2], axis=2)
    rows, columns = best_pairs(np.where(offset_m < _MAX_OFFSET_M, offset_m, np.inf))
    return zip(rows.tolist(), columns.tolist(), strict=True)


def _truth(sample: Sample) -> tuple[Objects, Floats]:
    labels = sample.labels()
    labels = labels.where(~labels.named("DontCare"))
    return labels, labels.lidar_boxes(sample.calibration())


def _add_frame(errors: Errors, sample: Sample, result: Result) -> None:
    labels, boxes = _truth(sample)
    for row, column in _paired(boxes, result.boxes):
        who = (sample.drive, int(labels.ids[row])) if labels.ids[row] >= 0 else (sample.name, row)
        error, spread = result.boxes[column] - boxes[row], result.box_std[column]
        errors.add("position", who, error[:2], spread[:2])
        errors.add("size", who, error[3:5], spread[3:5])
        errors.add("yaw", who, wrap_angle(error[6:], np.pi), spread[6:])
        name = str(labels.names[row])
        errors.confusions[str(result.labels[column])][_AS_CLASS.get(name, name)] += 1
    anything = np.vstack([result.boxes, result.obstacles])
    for box in boxes[(labels.occlusion == 0) & (labels.truncation < 0.05)]:
        touched = footprint_intersection_m2(box + np.array([0, 0, 0, 0.5, 0.5, 0, 0]), anything) > 0
        errors.sightings.append((float(np.hypot(*box[:2])), bool(touched.any())))


def _add_speeds(errors: Errors, frames: list[tuple[Sample, Tracks]]) -> None:
    places: list[dict[int, Floats]] = []
    truths: list[tuple[Ints, Floats, Floats | None]] = []
    for sample, _ in frames:
        (labels, boxes), pose = _truth(sample), sample.pose()
        world = () if pose is None else transform_points(boxes[:, :3], pose)
        places.append(
            {n: xyz for n, xyz in zip(labels.ids.tolist(), world, strict=False) if n >= 0}
        )
        truths.append((labels.ids, boxes, pose))
    for index in range(_SPAN, len(frames) - _SPAN):
        (sample, tracks), (ids, boxes, pose) = frames[index], truths[index]
        before, after = places[index - _SPAN], places[index + _SPAN]
        gap_s = (frames[index + _SPAN][0].time_s or 0) - (frames[index - _SPAN][0].time_s or 0)
        for row, column in _paired(boxes, tracks.boxes):
            if pose is not None and (n := int(ids[row])) in before and n in after:
                velocity = ((after[n] - before[n]) / gap_s @ pose[:3, :3])[:2]
                spread = np.sqrt(tracks.covariances[column].diagonal()[2:])
                errors.add("speed", (sample.drive, n), tracks.velocities[column] - velocity, spread)


def measure(
    errors: Errors, detector: Detector, samples: Sequence[Sample], speeds_only: bool = False
) -> None:
    """Speeds come from the frames that have times, poses and labels with identities."""
    progress = tqdm(
        (s.facing_forward() for s in samples), "measuring", len(samples), False, disable=None
    )
    for _, drive in groupby(progress, lambda sample: sample.drive):
        tracker, frames = Tracker(), []
        for number, sample in enumerate(drive):
            result = detector(sample.frame())
            if not speeds_only:
                _add_frame(errors, sample, result)
            if sample.time_s is not None:
                frames.append((sample, follow(tracker, sample, result, number).objects))
        _add_speeds(errors, frames)
