"""A frame as the graph's inputs."""

import numpy as np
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


def graph_inputs(frame: Frame, config: ModelConfig, seed: int = 0) -> Arrays:
    image_hw = config.image_hw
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
