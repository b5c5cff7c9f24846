"""A frame from any rig: several cameras or none, and labels all round."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from steadysight.data.cloud import Cloud
from steadysight.data.images import read_image
from steadysight.data.sample import Sample
from steadysight.data.scans import checked_points, read_cloud
from steadysight.scene.arrays import Bools, Floats, Pixels
from steadysight.scene.boxes import count_inside, transform_boxes, transform_points
from steadysight.scene.calibration import Calibration
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame
from steadysight.scene.objects import KITTI_IMAGE_HW, PLAIN_CAMERA, Boxes, Objects
from steadysight.scene.rig import Rig

_MIN_VISIBLE_POINTS = 5
_MIN_AHEAD = 0.7  # the cosine between a forward camera's axis and the vehicle's


@dataclass(frozen=True)
class RigSample(Sample):
    sensors: Rig = field(default_factory=Rig)
    images: Mapping[str, Path | Callable[[], Pixels]] = field(default_factory=dict)  # by camera
    box_reader: Callable[[], Boxes] | None = None
    cloud_reader: Callable[[], Cloud] | None = None  # in place of reading `scan_path`

    def __post_init__(self) -> None:
        first = self.images.get(next(iter(self.sensors.cameras), ""))
        source = first if first is None or isinstance(first, Path) else self.scan_path
        object.__setattr__(self, "image_path", source)

    def cloud(self) -> Cloud:
        if self.cloud_reader is not None:
            return self.cloud_reader()
        assert self.scan_path is not None
        return read_cloud(self.scan_path, self.sensors.floats_per_point)

    def frame(self) -> Frame:
        points = checked_points(self.cloud(), self.sensors, self.scan_path)
        images = self.raw_images()
        try:
            return self.sensors.frame(points, images)
        except InputError as error:
            raise InputError(f"{self.scan_path}: {error}") from None

    def raw_images(self) -> dict[str, Pixels]:
        return {
            name: read_image(source) if isinstance(source, Path) else source()
            for name, source in self.images.items()
        }

    def rig(self) -> Rig:
        return self.sensors

    def image(self) -> Pixels | None:
        first = {
            name: self.images[name]
            for name in list(self.sensors.cameras)[:1]
            if name in self.images
        }
        return self.sensors.frame(np.zeros((0, 4)), replace(self, images=first).raw_images()).image

    def image_hw(self) -> tuple[int, int]:
        if (image := self.image()) is not None:
            return image.shape[0], image.shape[1]
        if (camera := next(iter(self.sensors.cameras.values()), None)) is None:
            return KITTI_IMAGE_HW
        return camera.usual_size_wh[::-1]

    def calibration(self) -> Calibration:
        if not self.sensors.cameras:
            raise InputError(
                f"{self.scan_path}: no calibration goes with this scan; see --calibration and --rig"
            )
        return next(iter(self.sensors.cameras.values())).calibration(
            self.sensors.points_from_sensor
        )

    def labels(self) -> Objects:
        """Nothing says what is hidden, so a label with hardly a point counts as that."""
        boxes, names, scores = self.boxes()
        counts = count_inside(replace(self, images={}).frame().points, boxes)
        occlusion = np.where(counts >= _MIN_VISIBLE_POINTS, 0.0, 3.0)
        return Objects.in_view(names, boxes, scores, self.calibration(), self.image_hw(), occlusion)

    def boxes(self) -> Boxes:
        if self.box_reader is None:
            raise InputError(f"{self.scan_path}: no labels go with this scan")
        return self.box_reader()

    def labelled(self, xyz: Floats) -> tuple[Bools, Bools]:
        return np.ones(len(xyz), bool), np.zeros(len(xyz), bool)

    def facing_forward(self) -> Sample:
        """With no camera that looks ahead, the view is that of one like KITTI's."""
        pose = self.sensors.points_from_sensor
        cameras = {
            name: replace(camera, camera_from_lidar=camera.camera_from_lidar @ pose)
            for name, camera in self.sensors.cameras.items()
        }
        ahead = {name: camera.camera_from_lidar[2, 0] for name, camera in cameras.items()}
        best = sorted((n for n in ahead if ahead[n] > _MIN_AHEAD), key=ahead.__getitem__)[-1:]
        return replace(
            self,
            sensors=Rig(cameras={name: cameras[name] for name in best} or {"": PLAIN_CAMERA}),
            images={name: self.images[name] for name in best if name in self.images},
            box_reader=partial(_moved_boxes, self, np.linalg.inv(pose)),
            cloud_reader=partial(_moved_cloud, self, np.linalg.inv(pose)),
        )


def _moved_boxes(sample: RigSample, matrix: Floats) -> Boxes:
    labels = sample.boxes()
    return labels._replace(boxes=transform_boxes(labels.boxes, matrix))


def _moved_cloud(sample: RigSample, matrix: Floats) -> Cloud:
    points = replace(sample, images={}).frame().points.copy()
    points[:, :3] = transform_points(points[:, :3], matrix)
    return Cloud(points, ("x", "y", "z", "intensity"))
