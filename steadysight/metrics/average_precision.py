"""KITTI's AP, and the steadier mean AP. Both are percentages."""

from collections.abc import Sequence

import numpy as np

from steadysight.metrics.matching import Contest, Corpus
from steadysight.scene.arrays import Floats

_RECALL_STEPS = 40
_RESAMPLES = 200
_VEHICLES = ("car", "van", "truck", "bus", "tram", "vehicle")


def kitti_iou(name: str) -> float:
    return 0.7 if name.lower() in _VEHICLES else 0.5


def kitti_ap(contest: Contest) -> tuple[float, float]:
    """AP at 40 recall points, and at 11."""
    true, _ = contest.by_score()
    cuts = _score_cuts(np.sort(contest.scores[true])[::-1], int(contest.required.sum()))
    true_count, false_count = (flags.sum(0) for flags in contest.by_overlap(cuts))
    precision: Floats = np.zeros(_RECALL_STEPS + 1)
    precision[: len(cuts)] = true_count / np.maximum(true_count + false_count, 1)
    precision = best_from_here_on(precision) * 100
    return float(precision[1:].mean()), float(precision[::4].mean())


def _score_cuts(scores: Floats, labels: int) -> Floats:
    """The scores nearest to each step of recall. One score serves one step, as in KITTI's own."""
    cuts, recall = [], 0.0
    for found, score in enumerate(scores.tolist(), 1):
        if found == len(scores) or (found + 1) / labels - recall >= recall - found / labels:
            cuts.append(score)
            recall += 1 / _RECALL_STEPS
    return np.array(cuts)


def best_from_here_on(precision: Floats) -> Floats:
    return np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]


def mean_ap(corpus: Corpus, name: str, drives: Sequence[str]) -> tuple[float, list[float] | None]:
    """All-point 3D AP at moderate difficulty, averaged over four IoUs, and its 95% interval.

    The interval resamples whole drives, so there is none for a single drive.
    """
    names, drive_of_frame = np.unique(drives, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(
        len(names), [1 / len(names)] * len(names), _RESAMPLES
    )
    weights = np.vstack([np.ones(len(names)), draws])
    total = np.zeros(len(weights))
    for min_iou in (kitti_iou(name) + step for step in (-0.2, -0.1, 0.0, 0.1)):
        contest = Contest(corpus, name, "moderate", "3d", min_iou)
        true, false = contest.by_score()
        order = np.flatnonzero(true | false)
        order = order[np.argsort(-contest.scores[order], kind="stable")]
        # Equal scores are one point of the curve, whichever of them happens to come first.
        ends = np.flatnonzero(np.diff(contest.scores[order], append=-np.inf))
        drive, hit = drive_of_frame[corpus.detection_frame[order]], true[order]
        labels = weights @ np.bincount(
            drive_of_frame[corpus.label_frame[contest.required]], minlength=len(names)
        )
        for row, weight in enumerate(weights):
            found, tried = np.cumsum(weight[drive] * hit)[ends], np.cumsum(weight[drive])[ends]
            precision = best_from_here_on(found / np.maximum(tried, 1))
            total[row] += 25 * (precision * np.diff(found, prepend=0)).sum() / max(labels[row], 1)
    resampled = total[1:][labels[1:] > 0]
    interval = (
        np.percentile(resampled, [2.5, 97.5]).tolist()
        if len(names) > 1 and len(resampled)
        else None
    )
    return float(total[0]), interval
