"""Argoverse 2's sensor layout: SPLIT/LOG/{sensors,calibration,annotations.feather}."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadysight.data.arrays import read_table
from steadysight.data.rig_sample import RigSample
from steadysight.data.sample import Sample, files_by_stem
from steadysight.scene.arrays import Floats
from steadysight.scene.camera import Camera
from steadysight.scene.errors import InputError
from steadysight.scene.objects import Boxes
from steadysight.scene.poses import from_quaternion, pose_of, to_angles
from steadysight.scene.rig import Rig

_NAMES = {"REGULAR_VEHICLE": "Car", "BICYCLIST": "Cyclist"}
_USUAL_LIDAR_M = (1.35, 0.0, 1.64)  # on this fleet, for a log that has no calibration
_POSE = ("qw", "qx", "qy", "qz", "tx_m", "ty_m", "tz_m")
_SIZES = ("length_m", "width_m", "height_m")
_MAX_GAP_NS = 60e6


def _pose(table: dict[str, NDArray[Any]], row: int) -> Floats:
    values = [table[name][row] for name in _POSE]
    return pose_of(from_quaternion(values[:4]), values[4:])


class _Log:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pictures = {
            camera.name: {
                int(n): p for n, p in files_by_stem(camera, ".jpg").items() if n.isdecimal()
            }
            for camera in sorted(folder.glob("sensors/cameras/ring_*"))
        }

    @cached_property
    def rig(self) -> Rig:
        path = self.folder / "calibration" / "egovehicle_SE3_sensor.feather"
        if not (path.exists() or self.pictures):
            return Rig(pose_of(np.eye(3), _USUAL_LIDAR_M), "vehicle")
        table = read_table(path, "sensor_name", *_POSE)
        poses = {name: _pose(table, row) for row, name in enumerate(table["sensor_name"])}
        keys = ("sensor_name", "fx_px", "fy_px", "cx_px", "cy_px")
        lenses = read_table(path.with_name("intrinsics.feather"), *keys)
        cameras = {  # its images are undistorted already
            name: Camera(
                np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.linalg.inv(poses[name])
            )
            for name, fx, fy, cx, cy in zip(*(lenses[key] for key in keys), strict=True)
            if name in self.pictures
        }
        return Rig(poses["up_lidar"], "vehicle", cameras)

    @cached_property
    def annotations(self) -> dict[str, NDArray[Any]]:
        columns = ("timestamp_ns", "category", *_SIZES, *_POSE)
        return read_table(self.folder / "annotations.feather", *columns)

    @cached_property
    def journey(self) -> dict[str, NDArray[Any]]:
        return read_table(self.folder / "city_SE3_egovehicle.feather", "timestamp_ns", *_POSE)

    def boxes(self, time_ns: int) -> Boxes:
        table = self.annotations
        rows = np.flatnonzero(table["timestamp_ns"] == time_ns)
        poses = [_pose(table, int(row)) for row in rows]
        boxes = [
            [*pose[:3, 3], *(table[size][row] for size in _SIZES), to_angles(pose)[2]]
            for row, pose in zip(rows, poses, strict=True)
        ]
        names = [_NAMES.get(name, name.capitalize()) for name in table["category"][rows]]
        return Boxes(np.reshape(boxes, (-1, 7)), np.array(names, np.str_), np.ones(len(rows)))

    def pose(self, time_ns: int) -> Floats | None:
        gaps = np.abs(self.journey["timestamp_ns"] - time_ns)
        return _pose(self.journey, int(gaps.argmin())) if (gaps < _MAX_GAP_NS).any() else None

    def sample(self, time_ns: int, scan: Path) -> Sample:
        nearest = {
            c: min(found, key=lambda t: abs(t - time_ns), default=0)
            for c, found in self.pictures.items()
        }
        return RigSample(
            f"{self.folder.name}_{time_ns}",
            self.folder.name,
            scan,
            sensors=self.rig,
            images={
                c: self.pictures[c][t] for c, t in nearest.items() if abs(t - time_ns) < _MAX_GAP_NS
            },
            box_reader=partial(self.boxes, time_ns),
            time_s=time_ns / 1e9,
            pose=partial(self.pose, time_ns),
        )


def find_logs(root: Path) -> list[Path]:
    """`root` is a log, a split, `sensor`, or the folder that holds that."""
    starts = ("", "*/", "*/*/", "sensor/*/*/")
    found = {path.parents[1] for s in starts for path in root.resolve().glob(f"{s}sensors/lidar")}
    return sorted(found)


def argoverse_samples(root: Path, split: str | None) -> list[Sample]:
    logs = find_logs(root)
    chosen = [_Log(log) for log in logs if split in (None, log.name, log.parent.name)]
    if not chosen:
        known = ", ".join(sorted({log.parent.name for log in logs}))
        raise InputError(f"{root}: no split or log {split} (splits there: {known})")
    return [
        log.sample(int(name), scan)
        for log in chosen
        for name, scan in files_by_stem(log.folder / "sensors" / "lidar", ".feather").items()
        if name.isdecimal()
    ]
