"""The camera branch's segmentation of whole images: its scores, and attacks on it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from steadysight.data.images import read_image
from steadysight.data.segmentation import SegmentedImage
from steadysight.deploy.detector import Detector
from steadysight.metrics.segmentation import confusion, ious
from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.frame import Frame
from steadysight.scene.overlap import image_area, image_intersection
from steadysight.scene.result import CameraResult
from steadysight.signs.crops import SIGN_SEGMENT, regions, sign_rectangles

_MIN_SIGN_PIXELS, _MIN_COVERED = 16, 0.3
Harm = Callable[[Pixels, Pixels], Pixels]  # an image and its true segments, to another image


def segmented(detector: Detector, image: Pixels) -> CameraResult:
    camera = detector(Frame(np.zeros((0, 4)), image)).camera
    assert camera is not None
    return camera


def labelled_signs(truth: Pixels) -> Floats:
    """Rectangles round the signs and lights that are large enough to be read."""
    rectangles = regions(truth == SIGN_SEGMENT)[0] * (truth.shape[::-1] * 2)
    large: Floats = rectangles[(rectangles[:, 2:] - rectangles[:, :2]).min(1) >= _MIN_SIGN_PIXELS]
    return large


def scene_scores(
    detector: Detector, sources: Sequence[SegmentedImage], harm: Harm | None = None
) -> dict[str, Any]:
    """A sign is found if one crop covers enough of it."""
    counts, found = [], []
    for source in tqdm(sources, unit="image", leave=False, disable=None):
        image, truth = read_image(source.image_path), source.segments()
        camera = segmented(detector, image if harm is None else harm(image, truth))
        counts.append(confusion(truth, camera.segmentation_at(truth.shape)))
        signs, crops = labelled_signs(truth), sign_rectangles(camera.segmentation, truth.shape)
        shared = image_intersection(signs[:, None], crops).max(1, initial=0)
        found += (shared > _MIN_COVERED * image_area(signs)).tolist()
    return {"iou": ious(np.sum(counts, 0)), "signs": len(found), "signs_found": sum(found)}
