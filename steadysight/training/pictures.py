"""Labelled images in the form that training wants, and their augmentation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor

from steadysight.data.images import read_image
from steadysight.data.sample import Sample
from steadysight.data.segmentation import SegmentedImage
from steadysight.scene.arrays import Floats, Ints, Pixels
from steadysight.scene.segments import SEGMENT_CLASSES, VOID
from steadysight.training.scenes import BACKGROUND, class_numbers, drive_weights

_ROAD_USERS = [SEGMENT_CLASSES.index("vehicle"), SEGMENT_CLASSES.index("person")]
_SEGMENTED_SHARE = 0.36


@dataclass(frozen=True, eq=False)
class Picture:
    image: Image.Image
    segments: Image.Image  # indices into SEGMENT_CLASSES, or VOID
    known: Image.Image  # 0 where an object may have gone without a rectangle
    rectangles: Floats  # (B, 4) pixels
    classes: Ints  # (B,)


def _picture(
    rgb: Pixels, segments: Pixels, known: Pixels, rectangles: Floats, numbers: Ints
) -> Picture:
    for (left, top, right, bottom), number in zip(
        rectangles.clip(0).astype(int), numbers, strict=True
    ):
        known[top : bottom + 1, left : right + 1] = number != BACKGROUND
    wanted = (numbers != BACKGROUND) & (rectangles[:, 2:] - rectangles[:, :2] > 2).all(1)
    image, mask, known_mask = (Image.fromarray(array) for array in (rgb, segments, known))
    return Picture(image, mask, known_mask, rectangles[wanted], numbers[wanted])


def _detection_picture(sample: Sample, classes: Sequence[str]) -> Picture:
    rgb, labels = sample.image(), sample.labels()
    assert rgb is not None
    numbers = class_numbers(labels.names, classes)
    order = np.argsort(numbers)  # real objects are painted last, over the regions left out
    known = np.ones(rgb.shape[:2], np.uint8)
    return _picture(rgb, known * VOID, known, labels.image_boxes[order], numbers[order])


def _segmented_picture(source: SegmentedImage, classes: Sequence[str]) -> Picture:
    segments, (names, rectangles) = source.segments(), source.instances()
    lowered = {name.lower(): number for number, name in enumerate(classes)}
    numbers = np.array([lowered.get(name.lower(), BACKGROUND) for name in names], np.int64)
    known = (~np.isin(segments, [*_ROAD_USERS, VOID])).astype(np.uint8)
    return _picture(read_image(source.image_path), segments, known, rectangles, numbers)


class Pictures:
    def __init__(
        self, samples: Sequence[Sample], segmented: Sequence[SegmentedImage], classes: Sequence[str]
    ) -> None:
        samples = [sample for sample in samples if sample.image_path is not None]
        readers: list[Callable[[], Picture]] = [
            *(partial(_detection_picture, sample, classes) for sample in samples),
            *(partial(_segmented_picture, source, classes) for source in segmented),
        ]
        self.classes = classes
        self.load = lru_cache(2048)(lambda index: readers[index]())
        # Images with instances teach detection too, so they are drawn more often.
        worth = np.array([1.0 if source.instance_path is None else 6.0 for source in segmented])
        self.weights = np.concatenate(
            [
                drive_weights([sample.drive for sample in samples]) * (1 - _SEGMENTED_SHARE),
                worth / max(worth.sum(), 1) * _SEGMENTED_SHARE,
            ]
        )

    def __len__(self) -> int:
        return len(self.weights)

    def draw(self, rng: Generator) -> Picture:
        return self.load(int(rng.choice(len(self), p=self.weights / self.weights.sum())))


def recolour(rgb: Tensor, rng: Generator) -> Tensor:
    """Other light and another camera, for (B, 3, H, W) images from 0 to 255."""
    count = len(rgb)
    saturation = rng.uniform(0.4, 1.5, (count, 1, 1))
    mix = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.04, (count, 3, 3))
    mix *= np.exp(rng.uniform(-0.5, 0.35, (count, 1, 1)))
    gamma, haze = np.exp(rng.uniform(-0.35, 0.35, count)), rng.normal(0, 0.05, count)
    gamma_t, haze_t = (rgb.new_tensor(values)[:, None, None, None] for values in (gamma, haze))
    mixed = torch.einsum("bij,bjhw->bihw", rgb.new_tensor(mix / 255), rgb) + haze_t
    return mixed.clamp(1e-3, 1) ** gamma_t * 255
