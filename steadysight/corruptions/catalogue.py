"""Every corruption at five severities. Both sensors see the same weather."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.ndimage import maximum_filter
from scipy.spatial.transform import Rotation

from steadysight.corruptions import geometry, imaging, lidar_faults, lidar_weather
from steadysight.corruptions.lidar_weather import Fall
from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.boxes import transform_points
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame
from steadysight.simulation import depth

Change: TypeAlias = Callable[[Frame, float, Generator], Frame]
SEVERITIES = (1, 2, 3, 4, 5)
# Training never uses these, so that an audit has kinds that a model has not met.
HELD_OUT = ("snow", "wet_ground", "glare", "blur", "missing_beams", "crosstalk", "time_offset")
_SPEED_M_PER_S, _TURN_RAD_PER_S = 12.0, 0.15  # of the vehicle, for a time offset


class Corruption(NamedTuple):
    change: Change
    unit: str
    levels: tuple[float, float, float, float, float]
    camera_only: bool = False


def _placed(frame: Frame) -> bool:
    return frame.image is not None and frame.calibration is not None


def _hazy(frame: Frame, extinction_per_m: float) -> Pixels | None:
    if frame.image is None or not _placed(frame):
        return frame.image
    return imaging.haze(frame.image, depth.depth_cells_m(frame), extinction_per_m)


def _fog(frame: Frame, extinction_per_m: float, rng: Generator) -> Frame:
    points = lidar_weather.fog(frame.points, extinction_per_m, rng)
    return replace(frame, points=points, image=_hazy(frame, extinction_per_m))


def _falling(kind: Callable[[float], Fall], streak: float) -> Change:
    def change(frame: Frame, mm_per_h: float, rng: Generator) -> Frame:
        fall = kind(mm_per_h)
        if (image := _hazy(frame, fall.extinction_per_m)) is not None:
            image = imaging.particles(image, 500 * mm_per_h**0.7, streak, rng)
        return replace(
            frame, points=lidar_weather.precipitation(frame.points, fall, rng), image=image
        )

    return change


def _wet_ground(frame: Frame, water_mm: float, rng: Generator) -> Frame:
    image = frame.image
    if image is not None and _placed(frame):
        index, rows, columns = depth.point_cells(frame)
        ground, wet = geometry.on_ground(frame.points[index]), depth.empty_cells(frame, 0)
        wet[rows[ground], columns[ground]] = min(water_mm / lidar_weather.TREAD_MM, 1)
        image = imaging.darkened(image, maximum_filter(wet, (3, 1)))
    return replace(frame, points=lidar_weather.wet_ground(frame.points, water_mm, rng), image=image)


def _of_points(change: Callable[[Floats, float, Generator], Floats]) -> Change:
    return lambda frame, level, rng: replace(frame, points=change(frame.points, level, rng))


def _of_image(change: Callable[[Pixels, float, Generator], Pixels]) -> Change:
    return lambda frame, level, rng: (
        frame if frame.image is None else replace(frame, image=change(frame.image, level, rng))
    )


def _miscalibrated(frame: Frame, turn_rad: Floats, shift_m: Floats) -> Frame:
    if frame.calibration is None:
        return frame
    error = np.eye(4)
    error[:3] = np.column_stack([Rotation.from_rotvec(turn_rad).as_matrix(), shift_m])
    pose = frame.calibration.camera_from_lidar @ error
    return replace(frame, calibration=replace(frame.calibration, camera_from_lidar=pose))


def _misalignment(frame: Frame, degrees: float, rng: Generator) -> Frame:
    axis = rng.normal(size=3)
    return _miscalibrated(frame, axis / np.linalg.norm(axis) * np.radians(degrees), np.zeros(3))


def _time_offset(frame: Frame, milliseconds: float, rng: Generator) -> Frame:
    """The image is from where the vehicle was a moment away. Other traffic is taken to be still."""
    ahead_s, left_s = rng.choice([-1.0, 1.0], 2) * milliseconds / 1000
    return _miscalibrated(
        frame,
        np.array([0, 0, _TURN_RAD_PER_S * left_s]),
        np.array([_SPEED_M_PER_S * ahead_s, 0, 0]),
    )


_FALL_MM_PER_H, _BEAMS_KEPT = (0.2, 0.7, 1.6, 3.1, 7.3), (56, 48, 40, 32, 16)
CORRUPTIONS = {
    "fog": Corruption(_fog, "extinction per m", (0.005, 0.01, 0.02, 0.03, 0.06)),
    "rain": Corruption(_falling(Fall.rain, 16), "mm/h", _FALL_MM_PER_H),
    "snow": Corruption(_falling(Fall.snow, 1.3), "mm/h", _FALL_MM_PER_H),
    "wet_ground": Corruption(_wet_ground, "mm of water", (0.2, 0.4, 0.7, 1.0, 1.2)),
    "night": Corruption(
        _of_image(imaging.night), "of daylight", (0.1, 0.03, 0.01, 0.003, 0.001), True
    ),
    "glare": Corruption(_of_image(imaging.glare), "veil", (0.01, 0.03, 0.06, 0.12, 0.25), True),
    "brightness": Corruption(
        _of_image(imaging.brightness), "added", (0.1, 0.2, 0.3, 0.4, 0.5), True
    ),
    "contrast": Corruption(_of_image(imaging.contrast), "kept", (0.4, 0.3, 0.2, 0.1, 0.05), True),
    "blur": Corruption(_of_image(imaging.blur), "pixels", (1, 2, 3, 4, 6), True),
    "noise": Corruption(_of_image(imaging.noise), "spread", (0.08, 0.12, 0.18, 0.26, 0.38), True),
    "missing_beams": Corruption(_of_points(lidar_faults.missing_beams), "of 64 kept", _BEAMS_KEPT),
    "fewer_beams": Corruption(_of_points(lidar_faults.fewer_beams), "of 64 kept", _BEAMS_KEPT),
    "crosstalk": Corruption(
        _of_points(lidar_faults.crosstalk), "% of points", (0.4, 0.8, 1.2, 1.6, 2.0)
    ),
    "lost_echoes": Corruption(
        _of_points(lidar_faults.lost_echoes), "% of points", (6, 12, 18, 24, 30)
    ),
    "jitter": Corruption(_of_points(lidar_faults.jitter), "cm", (2, 4, 6, 8, 10)),
    "misalignment": Corruption(_misalignment, "degrees", (0.5, 1.0, 1.5, 2.0, 2.5), True),
    "time_offset": Corruption(_time_offset, "ms", (20, 40, 60, 80, 100), True),
}


def corrupt(frame: Frame, kind: str, severity: int, seed: int = 0) -> Frame:
    """A new frame with (N, 4) points. Labels stay true of it, in the frame of its points."""
    if kind not in CORRUPTIONS or severity not in SEVERITIES:
        raise InputError(f"choose a severity from 1 to 5, and a kind from {', '.join(CORRUPTIONS)}")
    corruption, rng = CORRUPTIONS[kind], np.random.default_rng(seed)
    level = corruption.levels[severity - 1]
    if corruption.camera_only:
        return corruption.change(frame, level, rng)
    points, scale = geometry.with_reflectance(frame.points)
    calibration = frame.calibration
    pose: Floats = np.eye(4)
    if calibration is not None and (calibration.points_from_sensor != pose).any():
        pose = calibration.points_from_sensor  # weather acts along rays, which start at the sensor
        points[:, :3] = transform_points(points[:, :3], np.linalg.inv(pose))
        calibration = replace(
            calibration,
            camera_from_lidar=calibration.camera_from_lidar @ pose,
            points_from_sensor=np.eye(4),
        )
    changed = corruption.change(Frame(points, frame.image, calibration), level, rng)
    changed.points[:, 3] *= scale
    if calibration is not frame.calibration:
        changed.points[:, :3] = transform_points(changed.points[:, :3], pose)
    return replace(changed, calibration=frame.calibration)
