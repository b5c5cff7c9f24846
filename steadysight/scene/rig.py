"""A vehicle's sensors: how its LiDAR is mounted, and any number of cameras."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.calibration import Calibration
from steadysight.scene.camera import Camera
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame, View
from steadysight.scene.poses import pose_of

Limits = tuple[float, float, float, float]  # x_min, x_max, y_min, y_max


@dataclass(frozen=True, eq=False)
class Rig:
    """The vehicle's frame is x forward, y left, z up. docs/rigs.md describes each field."""

    vehicle_from_lidar: Floats = field(default_factory=lambda: np.eye(4))
    points_frame: str = "lidar"  # or "vehicle"
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    metres_per_unit: float = 1.0
    floats_per_point: int | None = None
    field_of_view_deg: tuple[float, float] | None = None
    own_vehicle_m: Limits | None = None
    range_m: Limits = (-50.0, 50.0, -50.0, 50.0)

    def __post_init__(self) -> None:
        if self.points_frame not in ("lidar", "vehicle"):
            raise InputError(f'points_frame is "lidar" or "vehicle", not {self.points_frame!r}')
        if not self.metres_per_unit > 0 or self.floats_per_point not in (None, *range(3, 65)):
            raise InputError("metres_per_unit must be over 0, and floats_per_point from 3 to 64")
        first, last = self.field_of_view_deg or (0, 360)
        if not 0 < last - first <= 360:
            raise InputError("field_of_view_deg must rise, by 360 at most")
        if (own := self.own_vehicle_m) and not (
            0 < own[1] - own[0] < 30 and 0 < own[3] - own[2] < 6
        ):
            raise InputError("own_vehicle_m is x_min, x_max, y_min, y_max, within 30 by 6 m")

    @property
    def points_from_sensor(self) -> Floats:
        """The graph's "sensor" is at the LiDAR, and faces the way that the vehicle does."""
        if self.points_frame == "vehicle":
            return pose_of(np.eye(3), self.vehicle_from_lidar[:3, 3])
        return pose_of(self.vehicle_from_lidar[:3, :3].T)

    def frame(self, points: Floats, images: Mapping[str, Pixels] | None = None) -> Frame:
        """From what the sensors give. A camera that has no image is absent."""
        images, pose = images or {}, self.points_from_sensor
        if strays := sorted(images.keys() - self.cameras.keys()):
            raise InputError(
                f"the rig has no camera {strays[0]} (it has: {', '.join(self.cameras)})"
            )
        if self.metres_per_unit != 1:
            points = Frame(points).points.astype(np.result_type(points, np.float32))
            points[:, :3] *= self.metres_per_unit
        views = [
            View(
                camera.undistorted(images[name]) if name in images else None,
                camera.calibration(pose),
            )
            for name, camera in self.cameras.items()
        ]
        first, *others = views or [View(None, Calibration(points_from_sensor=pose))]
        return Frame(points, first.image, first.calibration, tuple(others))
