"""Which frames an audit judges on, and which it fits objects and patches on."""

from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from steadysight.audit.plan import Plan
from steadysight.data.datasets import open_dataset
from steadysight.data.sample import Sample


class Frames(NamedTuple):
    judged: list[Sample]
    fit: list[Sample]
    unseen: list[Sample]  # those of `judged` that fitted attacks are judged on


@lru_cache(1)
def frames_of(plan: Plan) -> Frames:
    """Fitting never shares a drive with judging, unless there is only one to cut in two."""
    samples = [sample.facing_forward() for sample in open_dataset(plan.dataset, plan.split)]
    drives = {sample.drive for sample in samples}
    has_train = Path(plan.dataset, "ImageSets", "train.txt").exists()
    fit_split = plan.fit_split or ("train" if has_train else None)
    others = open_dataset(plan.dataset, fit_split) if fit_split else []
    fit = [
        sample.facing_forward()
        for sample in others
        if sample.scan_path and sample.drive not in drives
    ]
    unseen = samples
    if not fit:
        ordered = sorted(samples, key=lambda sample: sample.drive)
        starts = [i for i in range(1, len(ordered)) if ordered[i].drive != ordered[i - 1].drive]
        cut = min(starts or [len(ordered) // 2], key=lambda start: abs(start - len(ordered) / 2))
        fit, unseen = ordered[:cut], ordered[cut:]
    return Frames(*(_mixed(part, plan.seed) for part in (samples, fit, unseen)))


def _mixed(samples: list[Sample], seed: int) -> list[Sample]:
    """Drives take turns, so that the first few frames already differ as much as they can."""
    taken: Counter[str] = Counter()
    turns: list[tuple[int, int, int]] = []
    for index in np.random.default_rng(seed).permutation(len(samples)):
        taken[samples[index].drive] += 1
        turns.append((taken[samples[index].drive], len(turns), index))
    return [samples[index] for *_, index in sorted(turns)]
