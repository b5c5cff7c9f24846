"""Frames as files of the KITTI object layout."""

import numpy as np
from PIL import Image

from steadysight.data.images import encode_image
from steadysight.data.kitti_labels import format_objects
from steadysight.scene.calibration import Calibration
from steadysight.scene.frame import Frame
from steadysight.scene.objects import Objects


def kitti_files(name: str, frame: Frame, labels: Objects) -> dict[str, bytes]:
    """Contents by path, from the folder that holds `velodyne`."""
    assert frame.calibration is not None
    files = {
        f"velodyne/{name}.bin": frame.points.astype("<f4").tobytes(),
        f"label_2/{name}.txt": format_objects(labels, scored=False).encode(),
        f"calib/{name}.txt": _calibration_text(frame.calibration).encode(),
    }
    if frame.image is not None:
        files[f"image_2/{name}.png"] = encode_image(Image.fromarray(frame.image), "PNG")
    return files


def _calibration_text(calibration: Calibration) -> str:
    """With every key and in KITTI's order, since some readers go by the line's number."""
    matrices = {f"P{camera}": calibration.projection for camera in range(4)}
    matrices |= {
        "R0_rect": np.eye(3),
        "Tr_velo_to_cam": calibration.camera_from_lidar[:3],
        "Tr_imu_to_velo": np.eye(4)[:3],
    }
    return "".join(
        f"{key}: {' '.join(f'{value:.12g}' for value in matrix.flat)}\n"
        for key, matrix in matrices.items()
    )
