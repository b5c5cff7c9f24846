"""Intersection over union of segmented images."""

import numpy as np

from steadysight.scene.arrays import Ints, Pixels
from steadysight.scene.segments import SEGMENT_CLASSES, VOID


def confusion(truth: Pixels, found: Pixels) -> Ints:
    """Pixels by true class and found class. Sum it over images."""
    count, known = len(SEGMENT_CLASSES), truth != VOID
    return np.bincount(truth[known].astype(int) * count + found[known], minlength=count**2).reshape(
        count, count
    )


def ious(counts: Ints) -> dict[str, float]:
    """Percentages for the classes that occur, and their mean."""
    union = counts.sum(0) + counts.sum(1) - counts.diagonal()
    each = {
        name: 100 * float(counts[i, i] / union[i])
        for i, name in enumerate(SEGMENT_CLASSES)
        if union[i]
    }
    return each | {"mean": sum(each.values()) / max(len(each), 1)}
