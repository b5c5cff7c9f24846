"""nuScenes' tables, as its key frames."""

from collections import defaultdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from steadysight.data.kitti_object import split_names
from steadysight.data.rig_sample import RigSample
from steadysight.data.sample import Sample
from steadysight.scene.arrays import Floats
from steadysight.scene.camera import Camera
from steadysight.scene.errors import InputError
from steadysight.scene.files import read_json
from steadysight.scene.objects import Boxes
from steadysight.scene.poses import from_quaternion, pose_of, to_angles
from steadysight.scene.rig import Rig

_LIDAR, _FRONT = "LIDAR_TOP", "CAM_FRONT"
_MINI = {
    "mini_train": [f"scene-{n:04}" for n in (61, 553, 655, 757, 796, 1077, 1094, 1100)],
    "mini_val": ["scene-0103", "scene-0916"],
}
_OWN_VEHICLE_M = (-0.8, 3.6, -1.0, 1.0)  # its LiDAR sees the car's own roof
_PEOPLE = ("adult", "child", "construction_worker", "police_officer")
Row = dict[str, Any]


def _pose(row: Row) -> Floats:
    return pose_of(from_quaternion(row["rotation"]), row["translation"])


class _Tables:
    def __init__(self, folder: Path) -> None:
        self.folder, self._read = folder, dict[str, dict[str, Row]]()

    def __getitem__(self, name: str) -> dict[str, Row]:
        if name not in self._read:
            self._read[name] = {r["token"]: r for r in read_json(self.folder / f"{name}.json")}
        return self._read[name]

    @cached_property
    def recordings(self) -> dict[str, dict[str, Row]]:
        """By sample, then by channel."""
        rows: dict[str, dict[str, Row]] = defaultdict(dict)
        for row in self["sample_data"].values():
            if row["is_key_frame"]:
                sensor = self["sensor"][self._mounting(row)["sensor_token"]]
                rows[row["sample_token"]][sensor["channel"]] = row
        return rows

    @cached_property
    def annotations(self) -> dict[str, list[Row]]:
        rows = defaultdict(list)
        for row in self["sample_annotation"].values():
            rows[row["sample_token"]].append(row)
        return rows

    def _mounting(self, row: Row) -> Row:
        return self["calibrated_sensor"][row["calibrated_sensor_token"]]

    def _in_world(self, row: Row) -> Floats:
        """Each sensor has the vehicle's pose at its own moment."""
        return _pose(self["ego_pose"][row["ego_pose_token"]]) @ _pose(self._mounting(row))

    def _name(self, row: Row) -> str:
        category = self["category"][self["instance"][row["instance_token"]]["category_token"]]
        kind = category["name"].rpartition(".")[2]
        states = {self["attribute"][token]["name"] for token in row["attribute_tokens"]}
        if kind == "bicycle" and "cycle.with_rider" in states:
            return "Cyclist"
        return (
            "Pedestrian"
            if kind in _PEOPLE
            else "Bus"
            if ".bus." in category["name"]
            else str(kind).capitalize()
        )

    def boxes(self, token: str, world_from_lidar: Floats) -> Boxes:
        try:
            rows, boxes = self.annotations[token], []
            for row in rows:
                pose, (width, length, height) = (
                    np.linalg.inv(world_from_lidar) @ _pose(row),
                    row["size"],
                )
                boxes.append([*pose[:3, 3], length, width, height, to_angles(pose)[2]])
            names = np.array([self._name(row) for row in rows], np.str_)
        except (KeyError, TypeError) as error:
            raise InputError(f"{self.folder}: its tables of labels lack {error}") from None
        return Boxes(np.reshape(boxes, (-1, 7)), names, np.ones(len(rows)))

    def sample(self, row: Row, scene: str) -> Sample:
        channels, root = self.recordings[row["token"]], self.folder.parent
        lidar, world_from_lidar = channels[_LIDAR], self._in_world(channels[_LIDAR])
        cameras = {
            name: Camera(
                np.array(self._mounting(channels[name])["camera_intrinsic"]),
                np.linalg.inv(self._in_world(channels[name])) @ world_from_lidar,
            )
            for name in sorted(channels, key=lambda name: (name != _FRONT, name))
            if name.startswith("CAM")
        }
        return RigSample(
            Path(row["token"]).name,
            Path(scene).name,
            root / lidar["filename"],
            sensors=Rig(
                _pose(self._mounting(lidar)), cameras=cameras, own_vehicle_m=_OWN_VEHICLE_M
            ),
            images={name: root / channels[name]["filename"] for name in cameras},
            box_reader=partial(self.boxes, row["token"], world_from_lidar),
            time_s=lidar["timestamp"] / 1e6,
            pose=lambda: world_from_lidar,
        )


def find_versions(root: Path) -> list[Path]:
    """`root` holds a folder such as v1.0-mini, or is one."""
    found = (*root.glob("sample_data.json"), *root.glob("*/sample_data.json"))
    return sorted(path.resolve().parent for path in found)


def nuscenes_samples(root: Path, split: str | None) -> list[Sample]:
    """`split` is a version, a scene, mini_train, mini_val, or a list of scenes in ImageSets."""
    versions = find_versions(root)
    named = [folder for folder in versions if split in (None, folder.name)]
    scenes = _MINI.get(str(split), [str(split)])
    if (versions[0].parent / "ImageSets" / f"{split}.txt").exists():
        scenes = split_names(versions[0].parent, str(split))
    samples: list[Sample] = []
    for tables in map(_Tables, named or versions):
        try:
            wanted = {
                t: row["name"]
                for t, row in tables["scene"].items()
                if named or row["name"] in scenes
            }
            rows = [row for row in tables["sample"].values() if row["scene_token"] in wanted]
            rows.sort(key=lambda row: (wanted[row["scene_token"]], row["timestamp"]))
            samples += [
                tables.sample(row, wanted[row["scene_token"]])
                for row in tqdm(rows, "reading tables", leave=False, disable=None)
            ]
        except (KeyError, TypeError) as error:
            raise InputError(f"{tables.folder}: its tables lack {error}") from None
    if not samples:
        raise InputError(
            f"{root}: no split {split}; name a version ({versions[0].name}), a scene, "
            f"mini_train or mini_val, or list its scenes in ImageSets/{split}.txt"
        )
    return samples
