"""Rig files."""

import json
import re
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from steadysight.scene.arrays import Floats
from steadysight.scene.camera import Camera
from steadysight.scene.errors import InputError
from steadysight.scene.files import read_json
from steadysight.scene.poses import from_angles, pose_of, to_angles
from steadysight.scene.rig import Rig

FORMAT_VERSION = 1
_LIDAR_KEYS = ("points_frame", "metres_per_unit", "floats_per_point", "field_of_view_deg")
_RIG_KEYS = ("own_vehicle_m", "range_m")
_CAMERA_KEYS = ("intrinsics", "camera_from_lidar", "distortion", "lens", "size_wh")
_SHAPES = {
    "position_m": (3,),
    "roll_pitch_yaw_deg": (3,),
    "metres_per_unit": (),
    "floats_per_point": (),
    "field_of_view_deg": (2,),
    "own_vehicle_m": (4,),
    "range_m": (4,),
    "intrinsics": (3, 3),
    "camera_from_lidar": (4, 4),
    "distortion": (-1,),
    "size_wh": (2,),
}


def read_rig(path: str | PathLike[str]) -> Rig:
    document = read_json(Path(path))
    try:
        return _rig(document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _rig(document: Any) -> Rig:
    top = _section(document, "the file", ("format_version", "lidar", "cameras", *_RIG_KEYS))
    if (version := top.pop("format_version", FORMAT_VERSION)) not in (
        FORMAT_VERSION,
        str(FORMAT_VERSION),
    ):
        raise InputError(f"a rig of format {version!r}; this version reads format {FORMAT_VERSION}")
    lidar = _section(
        top.pop("lidar", {}), "lidar", ("position_m", "roll_pitch_yaw_deg", *_LIDAR_KEYS)
    )
    if lidar.get("points_frame") == "vehicle" and "position_m" not in lidar:
        raise InputError("points in the vehicle's frame need the LiDAR's position_m")
    rotation = from_angles(*np.radians(lidar.pop("roll_pitch_yaw_deg", (0, 0, 0))))
    mounting = pose_of(rotation, lidar.pop("position_m", (0, 0, 0)))
    listed, cameras = top.pop("cameras", {}), {}
    if not isinstance(listed, dict):
        raise InputError("cameras must be an object, from each camera's name to its settings")
    for name, entry in listed.items():
        settings = _section(entry, f"camera {name}", _CAMERA_KEYS)
        if not re.fullmatch(r"\w[\w .-]*", name):  # it names a folder of images
            raise InputError(f"a camera's name is letters, digits, spaces and _ . -, not {name!r}")
        if missing := [key for key in _CAMERA_KEYS[:2] if key not in settings]:
            raise InputError(f"camera {name} lacks {missing[0]}")
        try:
            cameras[name] = Camera(**settings)
        except InputError as error:
            raise InputError(f"camera {name}: {error}") from None
    return Rig(mounting, cameras=cameras, **lidar, **top)


def _section(entry: Any, where: str, keys: Collection[str]) -> dict[str, Any]:
    """A key that is misspelt would otherwise leave a default in force, unnoticed."""
    if not isinstance(entry, dict):
        raise InputError(f"{where} must be a JSON object")
    if strays := [key for key in entry if key not in keys]:
        raise InputError(f"{where} has the unknown key {strays[0]!r}; it takes {', '.join(keys)}")
    given = {key: value for key, value in entry.items() if value is not None}
    for key in given.keys() & _SHAPES.keys():
        numbers = _numbers(given[key], _SHAPES[key], f"{key} of {where}")
        listed = numbers.astype(int) if key in ("size_wh", "floats_per_point") else numbers
        given[key] = [listed.tolist(), tuple(listed.flatten().tolist()), listed][numbers.ndim]
    for key in given.keys() & {"lens", "points_frame"}:
        given[key] = str(given[key]).strip().lower()
    return given


def _numbers(value: Any, shape: tuple[int, ...], what: str) -> Floats:
    try:
        numbers: Floats = np.array(value, float).reshape(shape)
    except (ValueError, TypeError, OverflowError):
        numbers = np.array(np.nan)
    if not np.isfinite(numbers).all():
        size = " by ".join(map(str, shape)).replace("-1", "a list of") or "1"
        raise InputError(f"{what} must be {size} finite numbers")
    return numbers


def format_rig(rig: Rig) -> str:
    def fields(source: object, keys: Collection[str]) -> dict[str, Any]:
        values = {key: getattr(source, key) for key in keys}
        return {
            key: np.asarray(value).tolist() for key, value in values.items() if value is not None
        }

    mounting = {
        "position_m": rig.vehicle_from_lidar[:3, 3].tolist(),
        "roll_pitch_yaw_deg": np.degrees(to_angles(rig.vehicle_from_lidar[:3, :3]))
        .round(9)
        .tolist(),
    }
    document = {
        "format_version": FORMAT_VERSION,
        "lidar": mounting | fields(rig, _LIDAR_KEYS),
        **fields(rig, _RIG_KEYS),
        "cameras": {name: fields(camera, _CAMERA_KEYS) for name, camera in rig.cameras.items()},
    }
    text = json.dumps(document, indent=2)
    return re.sub(r"\[[-+\d\s.,e]*\]", lambda row: json.dumps(json.loads(row[0])), text) + "\n"
