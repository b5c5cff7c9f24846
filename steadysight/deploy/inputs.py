"""A frame as the graph's inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from steadysight.deploy.runtime import Arrays
from steadysight.fusion.config import ModelConfig
from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.calibration import Calibration
from steadysight.scene.frame import Frame

_NO_CALIBRATION = Calibration()


def rounded_up(count: int) -> int:
    """By 6% at most. ONNX Runtime keeps a memory plan for each length, so they must be few."""
    step = 1 << max(count.bit_length() - 5, 10)
    return -(-count // step) * step


def padded(points: Floats, length: int) -> Floats:
    return np.concatenate([points, np.full((length - len(points), 4), np.nan, np.float32)])


class Staging:
    """A buffer that is written again and again. Rows that an input lacks become padding."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array, self._used = array, len(array)

    def fill(self, rows: NDArray[Any]) -> int:
        """Returns how many rows may have changed."""
        changed, self._used = max(self._used, len(rows)), len(rows)
        np.copyto(self._array[: len(rows)], rows, "no")
        if changed > len(rows):
            self._array[len(rows) : changed] = np.nan
        return changed


def graph_inputs(frame: Frame, config: ModelConfig, seed: int = 0) -> Arrays:
    calibration = frame.calibration or _NO_CALIBRATION
    points = frame.points
    if points.shape[1] != 4 or points.dtype != np.float32 or not len(points):
        points = np.full((max(len(points), 1), 4), np.nan, np.float32)
        with np.errstate(over="ignore"):  # too large for float32 is infinite, and so dropped
            points[: len(frame.points), :3] = frame.points[:, :3]

    views = {
        index: _reduced(image, (placed or _NO_CALIBRATION).lidar_to_image, config.image_hw)
        for index, (image, placed) in enumerate(frame.views[: config.cameras])
        if image is not None
    }
    sizes = {picture.shape[:2] for picture, _ in views.values()} or {(2, 2)}
    height, width = sizes.pop() if len(sizes) == 1 else config.image_hw
    images = [np.broadcast_to(np.uint8(0), (height, width, 3))] * config.cameras
    lidar_to_image = np.zeros((config.cameras, 3, 4), np.float32)
    for index, (picture, matrix) in views.items():
        lidar_to_image[index] = matrix * [
            [width / picture.shape[1]],
            [height / picture.shape[0]],
            [1],
        ]
        if picture.shape[:2] != (height, width):
            picture = np.asarray(Image.fromarray(picture).resize((width, height)))
        images[index] = picture
    return {
        "points": np.ascontiguousarray(points),
        "image": np.ascontiguousarray(images[0][None] if len(images) == 1 else images),
        "lidar_to_image": lidar_to_image,
        "points_from_sensor": calibration.points_from_sensor.astype(np.float32),
        "seed": np.array([seed], np.int64),
    }


def _reduced(
    image: Pixels, lidar_to_image: Floats, size_hw: tuple[int, int]
) -> tuple[Pixels, Floats]:
    """The graph's resize reads two pixels in each direction, so it would alias a large image."""
    across, down = max(image.shape[1] // size_hw[1], 1), max(image.shape[0] // size_hw[0], 1)
    if max(across, down) > 1:
        image = np.asarray(Image.fromarray(image).reduce((across, down)))
    return image, lidar_to_image / [[across], [down], [1]]
