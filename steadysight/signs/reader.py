"""Reading signs and lights with an exported file. It needs no torch."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from steadysight.deploy import shipped
from steadysight.deploy.runtime import open_network
from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.errors import InputError
from steadysight.scene.frame import checked_image
from steadysight.signs.crops import LABELS, cut_out, resized, sign_rectangles

MIN_CONFIDENCE = 0.5
_MAX_RED_IF_GREEN = 0.05  # the one mistake that must not be made
_RED, _GREEN, _BATCH = LABELS.index("red"), LABELS.index("green"), 256


class Reading(NamedTuple):
    label: (
        int | str | None
    )  # a GTSRB number, "red", "yellow" or "green"; None for no sign, or if unsure
    confidence: float  # the chance of the likeliest class
    abstained: bool


def readings_of(chances: Floats, min_confidence: float = MIN_CONFIDENCE) -> list[Reading]:
    best, confidence = chances.argmax(1), chances.max(1)
    unsure = (confidence < min_confidence) | (
        (best == _GREEN) & (chances[:, _RED] > _MAX_RED_IF_GREEN)
    )
    rows = zip(best, confidence.tolist(), unsure.tolist(), strict=True)
    return [
        Reading(None if abstained else LABELS[index], chance, abstained)
        for index, chance, abstained in rows
    ]


class SignReader:
    def __init__(
        self,
        model: str | PathLike[str] | None = None,
        min_confidence: float = MIN_CONFIDENCE,
        threads: int | None = None,
    ) -> None:
        if not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence must be from 0 to 1, not {min_confidence}")
        path = shipped.SIGNS.with_suffix(".onnx") if model is None else Path(model)
        self._runtime, self.min_confidence = open_network(path, "signs", threads)[0], min_confidence

    def __call__(self, crops: Sequence[Pixels]) -> list[Reading]:
        """Each crop is (H, W, 3) RGB uint8, of one sign or light with a little border."""
        batches = (crops[first : first + _BATCH] for first in range(0, len(crops), _BATCH))
        return [
            each
            for batch in batches
            for each in self.of_resized(resized(list(map(checked_image, batch))))
        ]

    def of_resized(self, crops: Floats) -> list[Reading]:
        logs = self._runtime({"crops": crops, "seed": np.zeros(1, np.int64)})["log_chances"]
        return readings_of(np.exp(logs), self.min_confidence)

    def in_frame(self, image: Pixels, segmentation: Pixels) -> list[tuple[Floats, Reading]]:
        """A rectangle and a reading for each sign in `result.camera.segmentation`."""
        rectangles = sign_rectangles(segmentation, image.shape)
        return list(
            zip(rectangles, self([cut_out(image, each) for each in rectangles]), strict=True)
        )
