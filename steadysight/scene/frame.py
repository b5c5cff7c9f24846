"""What the sensors saw at one moment."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.calibration import Calibration
from steadysight.scene.errors import InputError

MAX_POINTS = 5_000_000
MAX_GPU_POINTS = 2**20
MAX_PIXELS = 50_000_000


def check_point_count(count: int, source: object) -> None:
    if count > MAX_POINTS:
        raise InputError(f"{source}: {count:,} points is over the limit of {MAX_POINTS:,}")


def check_image_size(height: int, width: int, source: object) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise InputError(f"{source}: {width}x{height} pixels is empty or over 50 megapixels")


class View(NamedTuple):
    image: Pixels | None
    calibration: Calibration | None


@dataclass(frozen=True, eq=False)
class Frame:
    """points: (N, 3) or (N, 4+), in metres. image: (H, W, 3) RGB uint8.

    A camera is used only when there is both an image and a calibration that places it.
    """

    points: Floats
    image: Pixels | None = None
    calibration: Calibration | None = None
    other_cameras: tuple[View, ...] = ()

    def __post_init__(self) -> None:
        points = np.asarray(self.points)
        if points.shape == (0,):
            points = np.zeros((0, 4), np.float32)
        if points.ndim != 2 or points.shape[1] < 3 or points.dtype.kind not in "fiu":
            raise InputError(
                f"points must be (N, 3) or (N, 4+) numbers, not {points.shape} of {points.dtype}"
            )
        check_point_count(len(points), "points")
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "image", None if self.image is None else checked_image(self.image))
        others = tuple(
            View(None if image is None else checked_image(image), placed)
            for image, placed in self.other_cameras
        )
        object.__setattr__(self, "other_cameras", others)

    @property
    def views(self) -> tuple[View, ...]:
        return View(self.image, self.calibration), *self.other_cameras


def checked_image(image: Pixels) -> Pixels:
    image = np.asarray(image)
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8:
        raise InputError(f"image must be (H, W, 3) RGB uint8, not {image.shape} of {image.dtype}")
    check_image_size(image.shape[0], image.shape[1], "image")
    return image
