"""The real frames of other sensors, as samples. Lyft's and nuScenes' come with a frame.json."""

from pathlib import Path

import numpy as np

from steadysight import Camera, Rig, open_dataset
from steadysight.data.rig_sample import RigSample
from steadysight.data.sample import Sample
from steadysight.scene.files import read_json
from steadysight.scene.objects import Boxes
from steadysight.scene.poses import from_angles, pose_of


def loose_frame(folder: Path) -> Sample:
    about = read_json(folder / "frame.json")
    mounting = np.array(about.get("vehicle_from_lidar", pose_of(from_angles(0, 0, np.pi))))
    cameras = {
        name: Camera(np.array(camera["intrinsics"]), np.array(camera["camera_from_lidar"]))
        for name, camera in about["cameras"].items()
    }
    boxes, names = ([each[key] for each in about["objects"]] for key in ("box", "class"))
    labels = Boxes(np.array(boxes), np.char.capitalize(names), np.ones(len(names)))
    return RigSample(
        folder.name,
        folder.parent.name,
        next(folder.glob("lidar.*")),
        sensors=Rig(mounting, cameras=cameras),
        images={name: folder / f"{name}.jpg" for name in cameras},
        box_reader=lambda: labels,
    )


def other_rigs(data: Path) -> dict[str, list[Sample]]:
    loose = {
        n: list(map(loose_frame, sorted(data.glob(f"rigs/{n}/*")))) for n in ("lyft", "nuscenes")
    }
    return loose | {"argoverse2": open_dataset(data / "argoverse2")}
