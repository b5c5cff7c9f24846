"""Segmentation data sets: KITTI semantics (Cityscapes ids, with instances) and CamVid."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from steadysight.data.images import IMAGE_SUFFIXES, open_image
from steadysight.data.sample import files_by_stem
from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.errors import InputError
from steadysight.scene.segments import SEGMENT_CLASSES, VOID

_CITYSCAPES = {
    "other": [4, 5, 6, *range(9, 19), 21, 22, 23],
    "road": [7],
    "sidewalk": [8],
    "vehicle": range(26, 32),
    "person": [24, 25, 32, 33],
    "sign": [19, 20],
}
_CAMVID = {
    "other": [0, 1, 2, 5, 7],
    "road": [3],
    "sidewalk": [4],
    "vehicle": [8],
    "person": [9, 10],
    "sign": [6],
}
_INSTANCE_NAMES = {24: "Pedestrian", 26: "Car"}


@dataclass(frozen=True)
class SegmentedImage:
    image_path: Path
    semantic_path: Path
    instance_path: Path | None
    is_camvid: bool

    def segments(self) -> Pixels:
        """(H, W) indices into SEGMENT_CLASSES, or VOID."""
        table = np.full(256, VOID, np.uint8)
        for name, ids in (_CAMVID if self.is_camvid else _CITYSCAPES).items():
            table[list(ids)] = SEGMENT_CLASSES.index(name)
        with open_image(self.semantic_path) as image:
            if image.mode not in ("L", "P"):
                raise InputError(f"{self.semantic_path}: expected one 8-bit class id to a pixel")
            return table.take(np.asarray(image))

    def instances(self) -> tuple[list[str], Floats]:
        """Names and (N, 4) image boxes of the cars and pedestrians that are outlined singly."""
        names, boxes = [], []
        if self.instance_path is not None:
            with open_image(self.instance_path) as image:
                ids = np.asarray(image).astype(int)
            for value in np.unique(ids):
                kind, number = divmod(int(value), 256)
                if kind in _INSTANCE_NAMES and number:
                    rows, columns = np.nonzero(ids == value)
                    names.append(_INSTANCE_NAMES[kind])
                    boxes.append([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        return names, np.array(boxes, float).reshape(-1, 4)


def open_segmentation(folder: Path) -> list[SegmentedImage]:
    """`folder` holds image_2 and semantic, or is CamVid's NAME beside NAMEannot."""
    is_camvid = not (folder / "semantic").is_dir()
    images = files_by_stem(folder if is_camvid else folder / "image_2", *IMAGE_SUFFIXES)
    masks = files_by_stem(Path(f"{folder}annot") if is_camvid else folder / "semantic", ".png")
    instances = files_by_stem(folder / "instance", ".png")
    found = [
        SegmentedImage(image, masks[name], instances.get(name), is_camvid)
        for name, image in images.items()
        if name in masks
    ]
    if not found:
        raise InputError(f"{folder}: expected image_2 and semantic, or images beside {folder}annot")
    return found
