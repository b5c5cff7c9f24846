"""A frame as the graph's inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.calibration import Calibration
from steadysight.scene.frame import Frame

_NO_CALIBRATION = Calibration()


def graph_inputs(frame: Frame, image_hw: tuple[int, int], seed: int = 0) -> dict[str, NDArray[Any]]:
    """`image_hw` is the size that the graph resizes images to."""
    calibration = frame.calibration or _NO_CALIBRATION
    points = frame.points
    if points.shape[1] != 4 or points.dtype != np.float32 or not len(points):
        points = np.full((max(len(points), 1), 4), np.nan, np.float32)
        with np.errstate(over="ignore"):  # too large for float32 is infinite, and so dropped
            points[: len(frame.points), :3] = frame.points[:, :3]

    image: Pixels = np.zeros((2, 2, 3), np.uint8)
    lidar_to_image: Floats = np.zeros((3, 4))
    if frame.image is not None:
        image, lidar_to_image = frame.image, calibration.lidar_to_image
        height, width = image.shape[:2]
        # The graph's resize reads two pixels in each direction, so it would alias a large image.
        across, down = max(width // image_hw[1], 1), max(height // image_hw[0], 1)
        if max(across, down) > 1:
            image = np.asarray(Image.fromarray(image).reduce((across, down)))
            lidar_to_image = lidar_to_image / [[across], [down], [1]]
    return {
        "points": np.ascontiguousarray(points),
        "image": np.ascontiguousarray(image[None]),
        "lidar_to_image": lidar_to_image[None].astype(np.float32),
        "points_from_sensor": calibration.points_from_sensor.astype(np.float32),
        "seed": np.array([seed], np.int64),
    }
