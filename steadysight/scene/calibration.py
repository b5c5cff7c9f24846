"""Where the sensors are."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np

from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError
from steadysight.scene.files import parse_numbers, read_rows

_SHAPES = {"projection": (3, 4), "camera_from_lidar": (4, 4), "points_from_sensor": (4, 4)}


@dataclass(frozen=True, eq=False)
class Calibration:
    """One camera and one LiDAR.

    projection: (3, 4), from the camera's frame (x right, y down, z forward) to pixels. All zeros
        means that there is no camera.
    camera_from_lidar: (4, 4), from the frame of the points to the camera's.
    points_from_sensor: (4, 4), the LiDAR's pose (x forward, z up) in the frame of the points.
    """

    projection: Floats = field(default_factory=lambda: np.zeros((3, 4)))
    camera_from_lidar: Floats = field(default_factory=lambda: np.eye(4))
    points_from_sensor: Floats = field(default_factory=lambda: np.eye(4))

    def __post_init__(self) -> None:
        for name, shape in _SHAPES.items():
            matrix = np.array(getattr(self, name), dtype=np.float64)
            if matrix.shape != shape or not np.isfinite(matrix).all():
                raise InputError(f"{name} must be a {shape[0]}x{shape[1]} matrix of finite numbers")
            object.__setattr__(self, name, check_rigid(matrix, name) if shape == (4, 4) else matrix)

    @property
    def lidar_to_image(self) -> Floats:
        return self.projection @ self.camera_from_lidar

    @classmethod
    def from_kitti(cls, path: str | PathLike[str]) -> "Calibration":
        """The left colour camera, from an object or tracking file, or a raw day's folder."""
        path = Path(path)
        if path.is_dir():
            cameras, lidar = path / "calib_cam_to_cam.txt", path / "calib_velo_to_cam.txt"
            projection, rectify = kitti_matrices(cameras, ("P_rect_02", 4), ("R_rect_00", 3))
            pose = np.hstack(kitti_matrices(lidar, ("R", 3), ("T", 1)))
        else:
            projection, rectify, pose = kitti_matrices(
                path, ("P2", 4), ("R0_rect R_rect", 3), ("Tr_velo_to_cam Tr_velo_cam", 4)
            )
        try:
            return cls(projection, np.vstack([rectify @ pose, [0, 0, 0, 1]]))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def check_rigid(given: Floats, name: str) -> Floats:
    matrix = np.array(given, float)
    if not (
        matrix.shape == (4, 4)
        and np.isfinite(matrix).all()
        and np.abs(matrix[:3, :3] @ matrix[:3, :3].T - np.eye(3)).max() <= 0.02
        and np.linalg.det(matrix) > 0
        and np.abs(matrix[3] - (0, 0, 0, 1)).max() < 1e-5
    ):
        raise InputError(f"{name} is not a rotation and a translation")
    return matrix


def kitti_matrices(path: Path, *wanted: tuple[str, int]) -> list[Floats]:
    """Three-row matrices, each asked for by its spellings and its number of columns."""
    rows = [(where, " ".join(words).replace(":", " ").split()) for where, words in read_rows(path)]
    matrices: list[Floats] = []
    for spellings, columns in wanted:
        key, keys = spellings.split()[0], spellings.lower().split()
        found = {
            tuple(parse_numbers(words[1:], where)): where
            for where, words in rows
            if words and words[0].lower() in keys
        }
        if not found:
            raise InputError(f"{path}: calibration key {key} is missing")
        values, where = found.popitem()
        if found:
            raise InputError(f"{where}: {key} is given twice, with different values")
        if len(values) != 3 * columns:
            raise InputError(f"{where}: {key} needs {3 * columns} numbers, not {len(values)}")
        matrices.append(np.reshape(values, (3, columns)))
    return matrices
