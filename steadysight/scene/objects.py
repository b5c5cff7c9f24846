"""Labelled or detected objects."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from steadysight.scene.arrays import Bools, Floats, Ints, Names
from steadysight.scene.boxes import transform_boxes
from steadysight.scene.calibration import Calibration
from steadysight.scene.camera import Camera
from steadysight.scene.overlap import TINY, image_area
from steadysight.scene.projection import clip_to_image, project_boxes

# The camera's axes renamed to x forward, y left, z up. KITTI's boxes stand upright in this frame.
UPRIGHT_FROM_CAMERA = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
KITTI_IMAGE_HW = (375, 1242)
PLAIN_CAMERA = Camera(  # like KITTI's, and at the LiDAR itself
    np.array([[720.0, 0, 621], [0, 720, 175], [0, 0, 1]]),
    UPRIGHT_FROM_CAMERA.T,
    size_wh=KITTI_IMAGE_HW[::-1],
)


class Boxes(NamedTuple):
    """Objects in the frame of a scan's points."""

    boxes: Floats  # (N, 7)
    labels: Names
    scores: Floats  # 1 for labels


@dataclass(frozen=True, eq=False)
class Objects:
    """As KITTI describes them."""

    names: Names  # (N,)
    upright_boxes: Floats  # (N, 7) in the camera's upright frame
    image_boxes: Floats  # (N, 4) left, top, right, bottom, in pixels
    truncation: Floats  # (N,) share that is outside the image
    occlusion: Floats  # (N,) 0 visible, 1 partly hidden, 2 largely hidden, 3 unknown
    scores: Floats  # (N,) 1 for labels
    ids: Ints  # (N,) of tracks; -1 where there are none

    def __len__(self) -> int:
        return len(self.names)

    def named(self, *names: str) -> Bools:
        return np.isin(np.char.lower(self.names), [name.lower() for name in names])

    def where(self, keep: Bools) -> "Objects":
        return Objects(*(getattr(self, column.name)[keep] for column in fields(self)))

    def lidar_boxes(self, calibration: Calibration) -> Floats:
        lidar_from_upright = np.linalg.inv(UPRIGHT_FROM_CAMERA @ calibration.camera_from_lidar)
        boxes: Floats = transform_boxes(self.upright_boxes, lidar_from_upright)
        return boxes

    @classmethod
    def joined(cls, parts: Sequence["Objects"]) -> "Objects":
        return cls(*(np.concatenate([getattr(p, c.name) for p in parts]) for c in fields(cls)))

    @classmethod
    def flat(cls, names: Names, image_boxes: Floats, scores: Floats) -> "Objects":
        """Detections that have no 3D box."""
        zeros = np.zeros(len(names))
        return cls(
            names,
            np.zeros((len(names), 7)),
            image_boxes,
            zeros,
            zeros,
            scores,
            np.full(len(names), -1),
        )

    @classmethod
    def in_view(
        cls,
        names: Names,
        lidar_boxes: Floats,
        scores: Floats,
        calibration: Calibration,
        image_hw: tuple[int, int],
        occlusion: Floats | None = None,
        ids: Ints | None = None,
    ) -> "Objects":
        """Those of the boxes that the camera sees, since KITTI describes no others."""
        whole = project_boxes(lidar_boxes, calibration.lidar_to_image)
        seen = clip_to_image(whole, image_hw)
        return cls(
            names,
            transform_boxes(lidar_boxes, UPRIGHT_FROM_CAMERA @ calibration.camera_from_lidar),
            seen,
            1 - image_area(seen) / (image_area(whole) + TINY),
            np.full(len(names), -1.0) if occlusion is None else occlusion,
            scores,
            np.full(len(names), -1) if ids is None else ids,
        ).where(image_area(seen) > 0)
