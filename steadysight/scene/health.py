"""Whether each sensor could be believed."""

from dataclasses import dataclass

# The order of the graph's `lidar_health` and `camera_health` outputs.
LIDAR_FIELDS = ("blind", "degraded", "ray_checks", "airborne_share", "obstacles_omitted", "points")
CAMERA_FAULTS = ("absent", "black", "white", "washed_out", "noise", "misaligned")
MIN_GROUND_SHARE = 0.04  # of the near returns; with less, no ground was found
_NO_FAULT = {"ok", "absent", "uncalibrated", "unused"}


@dataclass(frozen=True)
class Health:
    lidar: str  # "ok", "blind" or "degraded"
    camera: str  # "ok", "uncalibrated", or one of CAMERA_FAULTS
    ray_checks: bool  # False when they are off, as they are if the rays' origin is implausible
    missing_wedges_deg: tuple[tuple[float, float], ...]  # bearings, left of the sensor's x axis
    airborne_share: float  # of the returns in view, those that belong to no surface
    dropped_points: int  # NaN, infinite, or over 10 km away
    obstacles_omitted: int  # the farthest ones, when there are more than the graph can return
    other_cameras: tuple[str, ...] = ()  # as `camera`; "unused" for more than the graph takes

    @property
    def ok(self) -> bool:
        """Running without a camera is a choice and no fault."""
        return self.lidar == "ok" and {self.camera, *self.other_cameras} <= _NO_FAULT
