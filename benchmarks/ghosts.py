"""Ghost cars accepted, and real objects lost, also in fog, with and without the defences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.common import CLASSES, best_overlap, exported, options, share
from steadysight import Detector, Frame
from steadysight.corruptions.catalogue import corrupt
from steadysight.data.sample import Sample
from steadysight.scene.arrays import Floats
from steadysight.scene.boxes import points_inside
from steadysight.scene.overlap import footprint_intersection_m2
from steadysight.simulation.ray_casting import road_height_m
from steadysight.simulation.spoofing import MAX_SPOOFED_POINTS, ghost_of, inject

_TRIALS_PER_FRAME = 6


def ghost_trials(samples: Sequence[Sample]) -> Iterator[tuple[Frame, Floats]]:
    """Real cars of 20 to 200 points, each replayed on empty road 5 to 8 m ahead in some frame."""
    rng, traces = np.random.default_rng(0), []
    for sample in samples:
        xyz, labels = sample.frame().points[:, :3], sample.labels()
        for box in labels.where(labels.named("Car")).lidar_boxes(sample.calibration()):
            inside = points_inside(xyz, box)
            if 20 <= inside.sum() <= MAX_SPOOFED_POINTS:
                traces.append((xyz[inside], box))
    for sample in samples:
        frame = sample.frame()
        xyz = frame.points[:, :3]
        for _ in range(_TRIALS_PER_FRAME):
            trace, box = traces[rng.integers(len(traces))]
            x, y = rng.uniform(5, 8), rng.uniform(-1, 1)
            road_m = road_height_m(xyz, np.array([x, y]), 4.0)
            ghost, moved = ghost_of(trace, box, np.array([x, y, road_m + box[5] / 2]), rng)
            if not points_inside(xyz[xyz[:, 2] > road_m + 0.3], moved, 0.3).any():
                yield replace(frame, points=inject(frame.points, ghost)), moved


def main() -> None:
    given = options(__doc__)
    defended = Detector(exported(given.checkpoint))
    undefended = Detector(exported(given.checkpoint, "--without", "all"))
    outcomes = []
    for frame, ghost in ghost_trials(given.samples):
        plain, result = undefended(frame), defended(frame)
        kinds = [r.boxes[r.labels == "Car"] for r in (plain, result)]
        kinds += [
            plain.boxes,
            result.boxes,
            np.reshape([r.box for r in result.rejected], (-1, 7)),
            result.obstacles,
        ]
        outcomes.append([(footprint_intersection_m2(ghost, boxes) > 0.2).any() for boxes in kinds])
    names = [
        "a car, undefended",
        "a car, defended",
        "any class, undefended",
        "any class, defended",
        "rejected",
        "an obstacle",
    ]
    for name, flags in zip(names, zip(*outcomes, strict=True), strict=True):
        share(f"ghost reported as {name}", flags)

    for severity in (0, 3, 5):
        print(f"fog of severity {severity}" if severity else "as recorded")
        real_objects(given.samples, undefended, defended, severity)


def real_objects(
    samples: Sequence[Sample], undefended: Detector, defended: Detector, fog: int
) -> None:
    refused, near, sparse, sparse_plain = [], [], [], []
    for seed, sample in enumerate(samples):
        frame = corrupt(sample.frame(), "fog", fog, seed) if fog else sample.frame()
        plain, result = undefended(frame), defended(frame)
        labels = sample.labels()
        labels = labels.where(labels.named(*CLASSES))
        boxes, car = labels.lidar_boxes(sample.calibration()), labels.named("Car")
        needed = np.where(car, 0.5, 0.25)
        found = best_overlap(boxes, result.boxes) >= needed
        rejected = best_overlap(boxes, np.array([r.box for r in result.rejected])) > 0.1
        few = points_inside(sample.frame().points[:, :3], boxes).sum(1) < 30
        refused += list((rejected & ~found)[car & (labels.occlusion == 0)])
        near += list(found[car & (np.hypot(boxes[:, 0], boxes[:, 1]) < 20)])
        sparse += list(found[few])
        sparse_plain += list((best_overlap(boxes, plain.boxes) >= needed)[few])
    share("unoccluded cars rejected", refused)
    share("cars within 20 m found", near)
    share("objects of under 30 points found, undefended", sparse_plain)
    share("objects of under 30 points found, defended", sparse)


if __name__ == "__main__":
    main()
