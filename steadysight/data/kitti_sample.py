"""A frame of any KITTI layout: one camera, and labels only for what it sees."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from steadysight.data.cloud import Cloud
from steadysight.data.images import open_image, read_image
from steadysight.data.sample import Sample
from steadysight.data.scans import checked_points, read_cloud
from steadysight.scene.arrays import Bools, Floats, Pixels
from steadysight.scene.calibration import Calibration
from steadysight.scene.camera import Camera
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame
from steadysight.scene.objects import KITTI_IMAGE_HW, Boxes, Objects
from steadysight.scene.projection import project_points
from steadysight.scene.rig import Rig


@dataclass(frozen=True)
class KittiSample(Sample):
    calibration_path: Path | None = None
    label_reader: Callable[[], Objects] | None = None

    def cloud(self) -> Cloud:
        if self.scan_path is None:
            raise InputError(f"frame {self.name} has no scan: velodyne/{self.name}.bin is missing")
        return read_cloud(self.scan_path)

    def frame(self) -> Frame:
        points, image = checked_points(self.cloud(), Rig(), self.scan_path), self.image()
        # An image without its calibration is an error, not a quiet fall back to LiDAR alone.
        placed = image is not None or (self.calibration_path and self.calibration_path.exists())
        return Frame(points, image, self.calibration() if placed else None)

    def rig(self) -> Rig:
        if not (self.calibration_path and self.calibration_path.exists()):
            return Rig()
        calibration = self.calibration()
        camera = Camera.projecting(calibration.projection, calibration.camera_from_lidar)
        return Rig(cameras={"image_2": camera})

    def raw_images(self) -> dict[str, Pixels]:
        return {} if self.image_path is None else {"image_2": read_image(self.image_path)}

    def image(self) -> Pixels | None:
        return None if self.image_path is None else read_image(self.image_path)

    def image_hw(self) -> tuple[int, int]:
        if self.image_path is None:
            return KITTI_IMAGE_HW
        with open_image(self.image_path) as image:
            return image.height, image.width

    def calibration(self) -> Calibration:
        if self.calibration_path is None:
            raise InputError(
                f"{self.scan_path}: no calibration goes with this scan; see --calibration and --rig"
            )
        return Calibration.from_kitti(self.calibration_path)

    def labels(self) -> Objects:
        if self.label_reader is None:
            raise InputError(f"{self.scan_path}: no labels go with this scan")
        return self.label_reader()

    def boxes(self) -> Boxes:
        labels = self.labels()
        labels = labels.where(~labels.named("DontCare"))
        return Boxes(labels.lidar_boxes(self.calibration()), labels.names, labels.scores)

    def labelled(self, xyz: Floats) -> tuple[Bools, Bools]:
        pixels, depth_m = project_points(xyz, self.calibration().lidar_to_image)
        seen = (depth_m > 0) & ((pixels >= 0) & (pixels < self.image_hw()[::-1])).all(1)
        labels = self.labels()
        regions = labels.image_boxes[labels.named("DontCare")][:, None]
        within = ((pixels >= regions[..., :2]) & (pixels <= regions[..., 2:])).all(2)
        return seen, seen & np.any(within, 0)
