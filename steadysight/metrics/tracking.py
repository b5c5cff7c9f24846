"""CLEAR MOT (Bernardin and Stiefelhagen, 2008), with KITTI's rules for what is not counted."""

from collections.abc import Sequence

import numpy as np

from steadysight.metrics.matching import LOOKALIKE
from steadysight.scene.objects import Objects
from steadysight.scene.overlap import TINY, image_area, image_intersection, iou_3d
from steadysight.scene.pairing import best_pairs

_MIN_HEIGHT, _MAX_OCCLUSION, _MAX_UNLABELLED, _MAX_CUT_OFF = 25, 2, 0.5, 0.05


def clear_mot(
    labels: Sequence[Objects], tracks: Sequence[Objects], name: str, min_iou: float = 0.25
) -> dict[str, float]:
    """One sequence, by 3D IoU. An identity that changes across a gap is a switch too."""
    counts = dict.fromkeys(("objects", "misses", "false", "switches"), 0)
    last: dict[int, int] = {}
    for truth, found in zip(labels, tracks, strict=True):
        regions = truth.image_boxes[truth.named("DontCare")]
        truth, found = (
            truth.where(truth.named(name, LOOKALIKE.get(name.lower(), name))),
            found.where(found.named(name)),
        )
        required = (
            truth.named(name)
            & (truth.occlusion <= _MAX_OCCLUSION)
            & (truth.truncation < _MAX_CUT_OFF)
        )
        overlap = iou_3d(truth.upright_boxes[:, None], found.upright_boxes[None])
        rows, columns = best_pairs(np.where(overlap >= min_iou, -overlap, np.inf))
        shared = image_intersection(found.image_boxes[:, None], regions).max(1, initial=0)
        counted = (found.image_boxes[:, 3] - found.image_boxes[:, 1] > _MIN_HEIGHT) & (
            shared / (image_area(found.image_boxes) + TINY) <= _MAX_UNLABELLED
        )
        counts["objects"] += int(required.sum())
        counts["misses"] += int(np.delete(required, rows).sum())
        counts["false"] += int(np.delete(counted, columns).sum())
        for row, column in zip(rows, columns, strict=True):
            true, ours = int(truth.ids[row]), int(found.ids[column])
            counts["switches"] += bool(required[row] and last.get(true, ours) != ours)
            last[true] = ours
    errors = counts["misses"] + counts["false"] + counts["switches"]
    return {"mota": 100 * (1 - errors / max(counts["objects"], 1)), **counts}
