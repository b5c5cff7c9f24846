"""KITTI's GPS and inertial records, as poses of the LiDAR."""

from functools import cached_property
from pathlib import Path

import numpy as np

from steadysight.scene.arrays import Floats
from steadysight.scene.calibration import kitti_matrices
from steadysight.scene.errors import InputError
from steadysight.scene.files import parse_numbers, read_rows
from steadysight.scene.poses import from_angles, pose_of

PERIOD_S = 0.1
_EARTH_M = 6_378_137.0


class Journey:
    """`oxts` is a sequence's file, a line to a frame; or a drive's folder, a file to each."""

    def __init__(self, oxts: Path, calibration: Path) -> None:
        self._oxts, self._calibration = oxts, calibration

    @cached_property
    def _poses(self) -> dict[int, Floats]:
        rows = dict(enumerate(read_rows(self._oxts))) if self._oxts.is_file() else {}
        for path in sorted(self._oxts.glob("[0-9]*.txt")):
            rows |= {int(path.stem): row for row in read_rows(path)[:1]}
        if not rows:
            return {}
        if self._oxts.is_dir():
            mounting = np.hstack(kitti_matrices(self._calibration, ("R", 3), ("T", 1)))
        else:
            (mounting,) = kitti_matrices(self._calibration, ("Tr_imu_to_velo Tr_imu_velo", 4))
        imu_from_lidar = np.linalg.inv(np.vstack([mounting, [0, 0, 0, 1]]))
        poses: dict[int, Floats] = {}
        for number, (where, words) in rows.items():
            if len(words) != 30:
                raise InputError(f"{where}: expected 30 fields, found {len(words)}")
            north, east, height_m, *angles = parse_numbers(words[:6], where)
            if not poses:  # Mercator's projection, true at the start
                scale_m = _EARTH_M * np.cos(np.radians(north))
            place = (np.radians(east), np.log(np.tan(np.radians(90 + north) / 2)))
            poses[number] = (
                pose_of(from_angles(*angles), [*np.multiply(place, scale_m), height_m])
                @ imu_from_lidar
            )
        return poses

    def pose(self, frame: str) -> Floats | None:
        return self._poses.get(int(frame)) if frame.isdecimal() else None


def time_of(frame: str) -> float | None:
    return int(frame) * PERIOD_S if frame.isdecimal() else None
