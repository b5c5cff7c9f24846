"""Bags are made here from frames, with `rosbags`' own writers."""

import json
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from steadysight import InputError, Recording, open_dataset
from steadysight.data.images import encode_image
from steadysight.scene.boxes import turn
from steadysight.scene.poses import from_angles, pose_of


class Bag:
    def __init__(self, path, kind):
        self.is_ros1, self.connections = kind == "ros1", {}
        self.store = get_typestore(Stores.ROS1_NOETIC if self.is_ros1 else Stores.ROS2_HUMBLE)
        if self.is_ros1:
            text = "geometry_msgs/TransformStamped[] transforms"
            self.store.register(get_types_from_msg(text, "tf2_msgs/msg/TFMessage"))
            self.writer = rosbag1.Writer(path)
        else:
            plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
            self.writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        self.writer.open()

    def new(self, kind, *values, **named):
        return self.store.types[kind.replace("/", "/msg/")](*values, **named)

    def header(self, time_s, frame):
        stamp = self.new("builtin_interfaces/Time", int(time_s), round(time_s % 1 * 1e9))
        return self.new("std_msgs/Header", *[0] * self.is_ros1, stamp, frame)

    def write(self, topic, time_s, message):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        serialise = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        self.writer.write(self.connections[topic], int(time_s * 1e9), serialise(message, kind))

    def cloud(self, topic, time_s, points):
        """With padding inside each point, as PCL lays it out."""
        rows = np.zeros((len(points), 8), "<f4")
        rows[:, [0, 1, 2, 4]] = points
        offsets = {"x": 0, "y": 4, "z": 8, "intensity": 16}
        fields = [self.new("sensor_msgs/PointField", n, at, 7, 1) for n, at in offsets.items()]
        layout = (1, len(rows), fields, False, 32, rows.nbytes, rows.view("u1").ravel(), True)
        self.write(
            topic,
            time_s,
            self.new("sensor_msgs/PointCloud2", self.header(time_s, "lidar"), *layout),
        )

    def image(self, time_s, rgb, late_s=0.0, compressed=False):
        header = self.header(time_s, "optical")
        if compressed:
            content = np.frombuffer(encode_image(Image.fromarray(rgb), "PNG"), "u1")
            message = self.new("sensor_msgs/CompressedImage", header, "png", content)
        else:
            layout = (*rgb.shape[:2], "bgr8", 0, rgb.shape[1] * 3, rgb[..., ::-1].ravel())
            message = self.new("sensor_msgs/Image", header, *layout)
        self.write("/front/image_raw" + "/compressed" * compressed, time_s + late_s, message)

    def calibration(self, camera, size_hw, mounting):
        def joint(child, pose):
            place = self.new("geometry_msgs/Vector3", *pose[:3, 3])
            turned = self.new(
                "geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat()
            )
            transform = self.new("geometry_msgs/Transform", place, turned)
            return self.new(
                "geometry_msgs/TransformStamped", self.header(1, "/base_link"), child, transform
            )

        optical = mounting @ np.linalg.inv(camera.camera_from_lidar)
        for each in (joint("lidar", mounting), joint("optical", optical)):
            self.write("/tf_static", 1, self.new("tf2_msgs/TFMessage", [each]))
        matrices = (np.zeros(5), camera.intrinsics.flatten(), np.eye(3).ravel(), np.zeros(12))
        region = self.new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        info = (self.header(1, "optical"), *size_hw, "plumb_bob", *matrices, 0, 0, region)
        self.write("/front/camera_info", 1, self.new("sensor_msgs/CameraInfo", *info))


@pytest.mark.parametrize("kind", ["ros1", "sqlite", "mcap", "lone mcap"])
def test_a_bag_gives_the_boxes_of_its_frame(cli, tmp_path, data, detector, kind):
    sample = open_dataset(data / "kitti_full")[0]
    frame, path = sample.frame(), tmp_path / ("a.bag" if kind == "ros1" else "a")
    bag = Bag(path, kind.split()[-1])
    bag.calibration(sample.rig().cameras["image_2"], frame.image.shape[:2], np.eye(4))
    bag.cloud("/points", 5.0, frame.points)
    bag.image(5.01, frame.image, compressed=kind == "sqlite")
    bag.writer.close()
    if kind == "lone mcap":
        path = next(path.glob("*.mcap")).rename(tmp_path / "lone.mcap")
    assert cli("detect", path, "--out", tmp_path / "out")[0] == 0
    found = json.loads((tmp_path / "out/000000.json").read_text())
    assert (found["health"]["camera"], found["time_s"]) == ("ok", 5.0)
    np.testing.assert_allclose(found["boxes"], detector(frame).boxes, atol=1e-3)
    np.testing.assert_allclose(found["scores"], detector(frame).scores, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_scans_get_the_image_nearest_in_time_however_late_it_was_logged(tmp_path, demo, seed):
    rng, bag = np.random.default_rng(seed), Bag(tmp_path / "a.bag", "ros1")
    bag.calibration(demo.rig().cameras["image_2"], (2, 2), np.eye(4))
    scans_s, images_s = 2 + np.arange(30) / 10, 2 + rng.random() / 20 + np.arange(40) / 20
    for time_s in scans_s:
        bag.cloud("/points", time_s, np.ones((3, 4)))
    for number, time_s in enumerate(images_s):
        bag.image(time_s, np.full((2, 2, 3), number, np.uint8), 0.1 * seed)
    bag.writer.close()
    gaps = np.abs(scans_s[:, None] - images_s)
    with pytest.warns(UserWarning, match="scans lack an image"):
        images = [sample.frame().image for sample in Recording(tmp_path / "a.bag")]
    paired = [-1 if image is None else image.max() for image in images]
    assert paired == np.where(gaps.min(1) <= 0.06, gaps.argmin(1), -1).tolist()


def test_memory_does_not_grow_with_a_bags_length(tmp_path, frame):
    peaks = []
    for count in (10, 100):
        bag = Bag(tmp_path / f"{count}.bag", "ros1")
        for number in range(count):
            bag.cloud("/points", 1 + number / 10, frame.points)
        bag.writer.close()
        recording = Recording(tmp_path / f"{count}.bag")
        tracemalloc.start()
        assert sum(len(sample.frame().points) > 0 for sample in recording) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_from_a_recording_to_a_data_set_and_a_movie(cli, tmp_path, demo, frame):
    bag, mounting = (
        Bag(path := tmp_path / "a.bag", "ros1"),
        pose_of(from_angles(0, 0, 2), (1, 0, 1.7)),
    )
    camera = demo.rig().cameras["image_2"]
    turned = camera.camera_from_lidar @ pose_of(mounting[:3, :3])
    bag.calibration(replace(camera, camera_from_lidar=turned), frame.image.shape[:2], mounting)
    points = np.column_stack([turn(frame.points[:, :3], -2.0), frame.points[:, 3]])
    for time_s in (1.0, 1.1, 1.2):
        bag.cloud("/top", time_s, points)
        bag.cloud("/rear", time_s, points[:9])
        bag.image(time_s, frame.image)
    bag.writer.close()
    status, _, (error,) = cli("inspect", path)
    assert (status, error.endswith("--topics: /rear, /top")) == (1, True)
    status, out, _ = cli("inspect", path, "--topics", "top", "--out", tmp_path)
    assert (status, "beams: 64" in out, "1.7" in out.partition("ground: ")[2][:4]) == (
        0,
        True,
        True,
    )
    assert (tmp_path / "000000-front_image_raw.png").exists()

    for film in ("a.gif", "a.mp4"):
        more = ("--movie", tmp_path / film, "--rerun", tmp_path / "a.rrd", "--format", "dataset")
        assert cli("detect", path, "--topics", "/top", "--out", tmp_path / film[-3:], *more)[0] == 0
    assert Image.open(tmp_path / "a.gif").n_frames == 3
    assert cv2.VideoCapture(tmp_path / "a.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 3
    assert (tmp_path / "a.rrd").stat().st_size > 100_000
    assert cli("evaluate", tmp_path / "gif", "--json", tmp_path / "s.json")[0] == 0
    scores = json.loads((tmp_path / "s.json").read_text())
    assert (scores["3d"]["Car"]["all"], scores["objects"]["Car"]["all"]) == (100, 12)
    assert cli("detect", path, "--topics", "/top", "--out", tmp_path / "gif", *more)[0] == 1

    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(InputError, match=r"a\.bag: the recording is cut short"):
        Recording(path)
