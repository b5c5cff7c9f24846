"""Average precision with no camera: all round, by bands of range. Scores are percentages."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from steadysight.metrics.average_precision import best_from_here_on, kitti_iou
from steadysight.metrics.matching import LOOKALIKE
from steadysight.scene.arrays import Bools, Floats
from steadysight.scene.objects import Boxes
from steadysight.scene.overlap import iou_3d, iou_bev

FORMAT_VERSION = 1
BANDS_M = {"all": (0, np.inf), "0-20": (0, 20), "20-40": (20, 40), "40+": (40, np.inf)}
METRICS = ("3d", "bev", "centre_1m")


class Scored(NamedTuple):
    """One frame, with the sensor at the origin."""

    truth: Boxes
    visible: Bools  # a label that no ray reached is not required, and finding it is no mistake
    found: Boxes
    judged: Bools  # false for a detection where nothing was labelled


def _closeness(metric: str, name: str, found: Floats, truth: Floats) -> Floats:
    """(found, truth): positive where the pair may match."""
    if metric == "centre_1m":
        near: Floats = 1 - np.linalg.norm(found[:, None, :2] - truth[:, :2], axis=2)
    else:
        near = (iou_3d if metric == "3d" else iou_bev)(found[:, None], truth[None]) - kitti_iou(
            name
        )
    return near


def _outcomes(frame: Scored, name: str, metric: str) -> tuple[Floats, Floats]:
    """Rows of (score, range, 1 if right) for detections; and the ranges of the required labels."""
    kinds, ours = (
        np.char.lower(frame.truth.labels),
        np.char.lower(frame.found.labels) == name.lower(),
    )
    related = np.isin(kinds, [name.lower(), LOOKALIKE.get(name.lower(), name).lower()])
    truth, required = frame.truth.boxes[related], (frame.visible & (kinds == name.lower()))[related]
    order = np.argsort(-frame.found.scores[ours], kind="stable")
    found, scores = frame.found.boxes[ours][order], frame.found.scores[ours][order]
    closeness, true_m, rows = _closeness(metric, name, found, truth), np.hypot(*truth[:, :2].T), []
    for box, score, row, judged in zip(
        found, scores, closeness, frame.judged[ours][order], strict=True
    ):
        if row.max(initial=0) <= 0:
            rows += [(score, np.hypot(*box[:2]), 0)] * bool(judged)
            continue
        closeness[:, (best := row.argmax())] = 0
        if required[best]:
            rows.append((score, true_m[best], 1))
    return np.reshape(rows, (-1, 3)), true_m[required]


def _all_point_ap(scores: Floats, right: Floats, labels: int) -> float:
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))  # equal scores are one point
    found = np.cumsum(right[order])[ends]
    gained = best_from_here_on(found / (ends + 1)) * np.diff(found, prepend=0)
    return float(100 * gained.sum() / max(labels, 1))


def range_report(frames: Sequence[Scored], classes: Sequence[str]) -> dict[str, Any]:
    report: dict[str, Any] = {"format_version": FORMAT_VERSION, "frames": len(frames)}
    report |= {key: {name: {} for name in classes} for key in (*METRICS, "objects")}
    for name in classes:
        for metric in METRICS:
            parts = zip(*(_outcomes(frame, name, metric) for frame in frames), strict=True)
            rows, true_m = map(np.concatenate, parts)
            for band, (near_m, far_m) in BANDS_M.items():
                scores, _, right = rows[(rows[:, 1] >= near_m) & (rows[:, 1] < far_m)].T
                count = int(((true_m >= near_m) & (true_m < far_m)).sum())
                report[metric][name][band] = _all_point_ap(scores, right, count)
                report["objects"][name][band] = count
    return report


def format_range_report(report: dict[str, Any]) -> str:
    lines = [
        f"frames: {report['frames']}",
        f"{'AP, by metres':14}" + "".join(f"{b:>9}" for b in BANDS_M),
    ]
    for name, counts in report["objects"].items():
        lines += [name, f"  {'objects':12}" + "".join(f"{count:9}" for count in counts.values())]
        for metric in METRICS:
            cells = (
                f"{ap:9.2f}" if counts[b] else f"{'-':>9}" for b, ap in report[metric][name].items()
            )
            lines.append(f"  {metric:12}" + "".join(cells))
    return "\n".join(lines)
