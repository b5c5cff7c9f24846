"""Finding a recording's topics, and its rig from `CameraInfo` and `/tf_static`."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from steadysight.data.ros_messages import camera_of, transform_of
from steadysight.scene.arrays import Floats
from steadysight.scene.camera import Camera
from steadysight.scene.errors import InputError
from steadysight.scene.rig import Rig

_VEHICLE_FRAMES = ("base_link", "base_footprint")


def topics_of(reader: Any, *kinds: str) -> list[str]:
    found = (c for c in reader.connections if c.msgtype.rpartition("/")[2] in kinds and c.msgcount)
    return sorted({connection.topic for connection in found})


def messages_on(reader: Any, topics: Sequence[str]) -> Any:
    """(connection, nanoseconds, bytes). `rosbags` would take no topics to mean all of them."""
    connections = [each for each in reader.connections if each.topic in topics]
    return reader.messages(connections) if connections else iter(())


def _first(reader: Any, topic: str) -> Any:
    connection, _, raw = next(messages_on(reader, [topic]))
    return reader.deserialize(raw, connection.msgtype)


def choose_topics(reader: Any, asked: Sequence[str]) -> tuple[str, list[str]]:
    """The topic of points, and those of images. What `asked` leaves open is found."""
    clouds, images = topics_of(reader, "PointCloud2"), topics_of(reader, "Image", "CompressedImage")
    by_name = {topic.lstrip("/"): topic for topic in clouds + images}
    if strays := [topic for topic in asked if topic.lstrip("/") not in by_name]:
        raise InputError(
            f"no points or images on {strays[0]} (there: {', '.join(clouds + images)})"
        )
    asked = [by_name[topic.lstrip("/")] for topic in asked]
    chosen = [topic for topic in asked if topic in clouds] or clouds
    if not chosen:
        raise InputError(
            "it has no PointCloud2 topic; raw packets must first go through their driver"
        )
    if len(chosen) > 1:
        raise InputError(
            f"it has several topics of points; choose one with --topics: {', '.join(chosen)}"
        )
    return chosen[0], [topic for topic in asked if topic in images]


class _Frames:
    """The tree of static transforms."""

    def __init__(self, reader: Any) -> None:
        self._parents: dict[str, tuple[str, Floats]] = {}
        static = [t for t in topics_of(reader, "TFMessage", "tfMessage") if t.endswith("tf_static")]
        for connection, _, raw in messages_on(reader, static):
            for each in reader.deserialize(raw, connection.msgtype).transforms:
                pose = transform_of(each.transform.rotation, each.transform.translation)
                self._parents[each.child_frame_id.lstrip("/")] = (
                    each.header.frame_id.lstrip("/"),
                    pose,
                )

    def _from_root(self, frame: str) -> tuple[str, Floats]:
        pose: Floats = np.eye(4)
        for _ in range(len(self._parents) + 1):
            if frame not in self._parents:
                return frame, pose
            frame, step = self._parents[frame]
            pose = step @ pose
        raise InputError(f"/tf_static has a loop through {frame}")

    def between(self, target: str, source: str) -> Floats | None:
        """target_from_source, if the two are joined."""
        (root, first), (other, second) = (self._from_root(f.lstrip("/")) for f in (target, source))
        return np.linalg.inv(first) @ second if root == other else None


def camera_name(topic: str) -> str:
    return re.sub(r"\W+", "_", topic).strip("_")


def bag_rig(reader: Any, cloud_topic: str, asked: Sequence[str]) -> tuple[Rig, dict[str, str]]:
    """The rig, with the camera that looks ahead first; and each image topic's camera."""
    frames, lidar = _Frames(reader), _first(reader, cloud_topic).header.frame_id
    mountings = (frames.between(vehicle, lidar) for vehicle in _VEHICLE_FRAMES)
    mounting = next((pose for pose in mountings if pose is not None), np.eye(4))
    found = [t for t in topics_of(reader, "Image", "CompressedImage") if "depth" not in t.lower()]
    cameras: dict[str, Camera] = {}
    served = set()
    for topic in asked or sorted(found, key=len):
        try:
            info_topic = _info_topic(reader, topic)
            if info_topic in served and not asked:
                continue  # the same camera again, compressed or rectified
            info = _first(reader, info_topic)
            if (pose := frames.between(info.header.frame_id, lidar)) is None:
                raise InputError(f"/tf_static does not join {info.header.frame_id} to {lidar}")
            cameras[topic] = camera_of(info, pose, bool(re.search(r"(\b|_)rect", topic)))
            served.add(info_topic)
        except InputError as error:
            if asked:
                raise InputError(f"{topic}: {error}; give a rig file") from None
            warnings.warn(f"{topic} is left out: {error}", stacklevel=2)
    forward = mounting[0, :3]
    order = asked or sorted(
        cameras, key=lambda t: -round(float(cameras[t].camera_from_lidar[2, :3] @ forward), 2)
    )
    rig = Rig(mounting, cameras={camera_name(topic): cameras[topic] for topic in order})
    return rig, {topic: camera_name(topic) for topic in order}


def _info_topic(reader: Any, topic: str) -> str:
    """The one in the nearest namespace above the images."""
    spaces = {info.rpartition("/")[0]: info for info in topics_of(reader, "CameraInfo")}
    above = [space for space in spaces if not space or topic.startswith(space.rstrip("/") + "/")]
    if not above:
        raise InputError("no CameraInfo goes with it")
    return spaces[max(above, key=len)]


def topics_for(reader: Any, rig: Rig, asked: Sequence[str]) -> dict[str, str]:
    """For a rig from a file: `asked` in the order of its cameras, or topics of their names."""
    if len(asked) > len(rig.cameras):
        raise InputError(
            f"{len(asked)} image topics were chosen, for a rig of {len(rig.cameras)} cameras"
        )
    if asked:
        return dict(zip(asked, rig.cameras, strict=False))
    images, topics = topics_of(reader, "Image", "CompressedImage"), {}
    for name in rig.cameras:
        exact = [topic for topic in images if camera_name(topic) == name]
        matches = exact or [t for t in images if name.lower() in t.lower().split("/")]
        if not matches and len(images) == len(rig.cameras) == 1:
            matches = images
        if matches:
            topics[min(matches, key=len)] = name
        else:
            warnings.warn(f"no topic is named after the camera {name}; see --topics", stacklevel=2)
    return topics
