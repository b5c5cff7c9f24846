"""KITTI's rules for which detection answers which label, over all frames at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadysight.scene.arrays import Bools, Floats, Ints
from steadysight.scene.objects import Objects
from steadysight.scene.overlap import (
    TINY,
    image_area,
    image_intersection,
    iou_3d,
    iou_bev,
    iou_image,
)

# Least height in pixels, most occlusion, most truncation.
DIFFICULTIES = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
LOOKALIKE = {"car": "Van", "pedestrian": "Person_sitting"}


class Pairs(NamedTuple):
    label: Ints
    detection: Ints
    overlap: Floats


class Corpus:
    """The labels and detections of many frames, and the pairs of them that overlap."""

    def __init__(self, labels: Sequence[Objects], detections: Sequence[Objects]) -> None:
        self.labels, self.detections = Objects.joined(labels), Objects.joined(detections)
        self.label_frame = np.repeat(np.arange(len(labels)), [len(each) for each in labels])
        self.detection_frame = np.repeat(np.arange(len(labels)), [len(each) for each in detections])
        self.label_names = np.char.lower(self.labels.names)
        self.detection_names = np.char.lower(self.detections.names)

        counts = np.bincount(self.detection_frame, minlength=len(labels))[self.label_frame]
        label = np.repeat(np.arange(len(counts)), counts)
        detection = np.searchsorted(self.detection_frame, self.label_frame)[
            label
        ] + _place_in_group(label)
        true, found = self.labels.image_boxes[label], self.detections.image_boxes[detection]
        unlabelled = self.label_names[label] == "dontcare"
        self.unlabelled_share = np.zeros(len(self.detections))
        share = image_intersection(true, found) / (image_area(found) + TINY)
        np.maximum.at(self.unlabelled_share, detection[unlabelled], share[unlabelled])
        touch = share > 0
        self.pairs = {
            "2d": Pairs(label[touch], detection[touch], iou_image(true[touch], found[touch]))
        }

        true, found = self.labels.upright_boxes[label], self.detections.upright_boxes[detection]
        reach_m = (np.hypot(true[:, 3], true[:, 4]) + np.hypot(found[:, 3], found[:, 4])) / 2
        touch = (
            (np.hypot(*(true - found)[:, :2].T) < reach_m)
            & ~unlabelled
            & (found[:, 3:6] > 0).all(1)
        )
        for metric, iou in (("bev", iou_bev), ("3d", iou_3d)):
            self.pairs[metric] = Pairs(
                label[touch], detection[touch], iou(true[touch], found[touch])
            )


class Contest:
    """One class, at one difficulty, by one kind of overlap."""

    def __init__(
        self, corpus: Corpus, name: str, difficulty: str, metric: str, min_iou: float
    ) -> None:
        self.corpus, self.scores = corpus, corpus.detections.scores
        min_height, max_occlusion, max_truncation = DIFFICULTIES[difficulty]
        labels, found, name = corpus.labels, corpus.detections.image_boxes, name.lower()
        self.required = (
            (corpus.label_names == name)
            & (labels.image_boxes[:, 3] - labels.image_boxes[:, 1] > min_height)
            & (labels.occlusion <= max_occlusion)
            & (labels.truncation <= max_truncation)
        )
        small = np.abs(found[:, 3] - found[:, 1]) < min_height
        self.counted = (corpus.detection_names == name) & ~small
        self.blameless = (corpus.unlabelled_share > min_iou) & (metric == "2d")
        # Labels that are not required, and small detections of any class, can still use up a match.
        related = np.isin(corpus.label_names, [name, LOOKALIKE.get(name, name).lower()])
        label, detection, overlap = corpus.pairs[metric]
        usable = (overlap > min_iou) & related[label] & (self.counted | small)[detection]
        self.pairs = Pairs(label[usable], detection[usable], overlap[usable])

    def by_score(self) -> tuple[Bools, Bools]:
        """(D,) true and false positives, when each label takes its best-scoring detection."""
        true, false = self._judge(self.scores[self.pairs.detection], np.array([-np.inf]))
        return true[:, 0], false[:, 0]

    def by_overlap(self, cuts: Floats) -> tuple[Bools, Bools]:
        """(D, cuts) the same at each cut on scores, when each label takes its closest detection."""
        return self._judge(self.pairs.overlap * self.counted[self.pairs.detection], cuts)

    def _judge(self, preference: Floats, cuts: Floats) -> tuple[Bools, Bools]:
        """Labels choose in file order. Each turn is taken in every frame, at every cut, at once."""
        order = np.lexsort((self.pairs.detection, -preference, self.pairs.label))
        label, detection = self.pairs.label[order], self.pairs.detection[order]
        turn = _place_in_group(self.corpus.label_frame[label])
        free = self.scores[:, None] >= cuts
        true = np.zeros_like(free)
        waiting = np.ones((len(self.required), len(cuts)), bool)
        by_turn = np.argsort(turn, kind="stable")
        for rows in np.split(by_turn, np.flatnonzero(np.diff(turn[by_turn])) + 1):
            chooser, chosen = label[rows], detection[rows]
            taken = waiting[chooser] & free[chosen]
            waiting[chooser] &= ~taken
            free[chosen] &= ~taken
            true[chosen] |= taken & (self.required[chooser] & self.counted[chosen])[:, None]
        return true, free & (self.counted & ~self.blameless)[:, None]


def _place_in_group(sorted_keys: Ints) -> Ints:
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)
