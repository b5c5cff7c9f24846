"""Calibration of scores, coverage of intervals, and whether the spread follows the error."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.common import CLASSES, exported, options
from steadysight import Detector
from steadysight.data.sample import Sample
from steadysight.metrics.uncertainty import (
    auroc,
    calibration_error,
    calibration_floor,
    interval_half_width,
)
from steadysight.scene.arrays import Floats
from steadysight.scene.boxes import wrap_angle
from steadysight.scene.overlap import image_area, image_intersection, iou_3d
from steadysight.scene.projection import clip_to_image, project_boxes
from steadysight.training.scenes import class_numbers


def judged_boxes(
    detector: Detector,
    samples: Sequence[Sample],
    kept_share: float = 1.0,
    plain: Detector | None = None,
) -> dict[str, Floats]:
    """Each box in the labelled view, against the label of its class that it overlaps most.

    "plain" is the score that another detector gives to the same object.
    """
    rng, rows = np.random.default_rng(0), []
    for sample in samples:
        frame, labels, calibration = sample.frame(), sample.labels(), sample.calibration()
        result = detector(
            replace(frame, points=frame.points[rng.random(len(frame.points)) < kept_share])
        )
        other = plain(frame) if plain else result
        true, numbers = labels.lidar_boxes(calibration), class_numbers(labels.names, CLASSES)
        whole = project_boxes(result.boxes, calibration.lidar_to_image)
        seen = clip_to_image(whole, sample.image_hw())
        for index, box in enumerate(result.boxes):
            is_car = result.labels[index] == "Car"
            overlaps = iou_3d(box, true) * (numbers == CLASSES.index(result.labels[index]))
            best = overlaps.argmax()
            there = overlaps[best] >= (0.5 if is_car else 0.25)
            unlabelled = image_intersection(
                seen[index], labels.image_boxes[labels.named("DontCare")]
            )
            area = image_area(seen[index])
            if there or (
                area > 0.5 * image_area(whole[index]) and unlabelled.max(initial=0) < 0.5 * area
            ):
                error = box - true[best]
                error[6] = wrap_angle(error[6], np.pi)
                rows.append(
                    {
                        "score": result.scores[index],
                        "plain": other.scores[iou_3d(box, other.boxes) > 0.25].max(initial=0),
                        "doubt": result.doubt[index],
                        "there": there,
                        "tight": overlaps[best] >= (0.7 if is_car else 0.5),
                        "box": box,
                        "std": result.box_std[index],
                        "error": error,
                        "occlusion": labels.occlusion[best],
                        "car": is_car,
                    }
                )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def main() -> None:
    given = options(__doc__)
    model = exported(given.checkpoint)
    plain = Detector(exported(given.checkpoint, "--without", "voting", "mc_dropout"), min_score=0)
    for cut in (0.05, 0.3):
        boxes = judged_boxes(Detector(model, min_score=cut), given.samples, plain=plain)
        error, floor = (
            calibration_error(boxes["score"], boxes["there"]),
            calibration_floor(boxes["score"]),
        )
        print(
            f"{len(boxes['score'])} boxes over {cut}: "
            f"calibration error {100 * error:.1f}%, floor {100 * floor:.1f}%"
        )

    for name in ("there", "tight"):
        wrong = ~boxes[name]
        alarms = {"plain score": -boxes["plain"], "score": -boxes["score"], "doubt": boxes["doubt"]}
        areas = ", ".join(f"{key} {auroc(alarm, wrong):.3f}" for key, alarm in alarms.items())
        print(f"AUROC for the {wrong.sum()} boxes that are not '{name}': {areas}")

    found = {name: column[boxes["there"]] for name, column in boxes.items()}
    covered = np.abs(found["error"]) <= interval_half_width(0.9) * found["std"]
    print(
        f"90% intervals of {len(covered)} boxes cover {100 * covered.mean():.1f}%; by value:",
        (100 * covered.mean(0)).round(),
    )
    spread_m, error_m = (np.linalg.norm(found[name][:, :3], axis=1) for name in ("std", "error"))
    print(f"spread against error of the centre: r = {np.corrcoef(spread_m, error_m)[0, 1]:.2f}")
    car, range_m = found["car"], np.hypot(found["box"][:, 0], found["box"][:, 1])
    for name, groups in (
        ("range 0-20, 20-40, 40+ m", np.digitize(range_m, (20, 40))),
        ("occlusion 0, 1, 2", found["occlusion"]),
    ):
        print(
            f"cars' median spread by {name}:",
            [f"{np.median(spread_m[car & (groups == g)]):.3f}" for g in range(3)],
        )
    thinned = [judged_boxes(Detector(model), given.samples, kept) for kept in (1.0, 0.5, 0.25)]
    medians = [
        np.median(np.linalg.norm(b["std"][b["there"] & b["car"], :3], axis=1)) for b in thinned
    ]
    print(
        "cars' median spread with all, half and a quarter of the points:",
        [f"{m:.3f}" for m in medians],
    )


if __name__ == "__main__":
    main()
