"""One camera of a rig, and taking its lens out of its images."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.calibration import Calibration
from steadysight.scene.errors import InputError
from steadysight.scene.poses import pose_of

LENSES = {"pinhole": (0, 4, 5, 8, 12, 14), "fisheye": (4,)}  # how many coefficients each takes


@dataclass(frozen=True, eq=False)
class Camera:
    intrinsics: Floats  # (3, 3)
    camera_from_lidar: Floats  # (4, 4) from the frame of the points; x right, y down, z forward
    distortion: tuple[float, ...] = ()  # in OpenCV's order, which is also ROS's
    lens: str = "pinhole"
    size_wh: tuple[int, int] | None = None  # that the intrinsics are for

    def __post_init__(self) -> None:
        if len(self.distortion) not in LENSES.get(self.lens, ()):
            raise InputError(
                "a lens is pinhole, with 0, 4, 5, 8, 12 or 14 distortion coefficients, or fisheye, "
                f"with 4; not {self.lens!r} with {len(self.distortion)}"
            )
        matrix = self.calibration(np.eye(4)).projection
        if min(matrix[0, 0], matrix[1, 1]) <= 0 or not np.allclose(matrix[2], [0, 0, 1, 0]):
            raise InputError("intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")

    @classmethod
    def projecting(cls, projection: Floats, camera_from_lidar: Floats) -> "Camera":
        """From a (3, 4) projection, whose last column is a shift of the camera."""
        shift_m = np.linalg.lstsq(projection[:, :3], projection[:, 3], rcond=None)[0]
        return cls(projection[:, :3], pose_of(np.eye(3), shift_m) @ camera_from_lidar)

    @property
    def usual_size_wh(self) -> tuple[int, int]:
        """Where no size is given, the axis is taken to meet the middle of the image."""
        width, height = (max(round(2 * float(row[2])), 1) for row in self.intrinsics[:2])
        return self.size_wh or (width, height)

    def calibration(self, points_from_sensor: Floats) -> Calibration:
        projection = np.pad(np.asarray(self.intrinsics, float), ((0, 0), (0, 1)))
        return Calibration(projection, self.camera_from_lidar, points_from_sensor)

    def undistorted(self, image: Pixels) -> Pixels:
        """As a pinhole with the same intrinsics would have seen it."""
        size_wh = image.shape[1::-1]
        if self.size_wh not in (None, size_wh):
            raise InputError(
                f"the image is {size_wh} pixels, and its calibration is for {self.size_wh}"
            )
        if self.lens == "pinhole" and not any(self.distortion):
            return image
        import cv2

        across, down = _sources(self, size_wh)
        return np.asarray(cv2.remap(image, across, down, cv2.INTER_LINEAR))


@lru_cache(16)
def _sources(camera: Camera, size_wh: tuple[int, int]) -> Any:
    import cv2

    maker: Any = cv2.fisheye if camera.lens == "fisheye" else cv2
    matrix, distortion = np.asarray(camera.intrinsics, float), np.array(camera.distortion, float)
    return maker.initUndistortRectifyMap(
        matrix, distortion, np.eye(3), matrix, size_wh, cv2.CV_16SC2
    )
