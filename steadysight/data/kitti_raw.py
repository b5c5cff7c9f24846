"""The KITTI raw layout: DAY/DRIVE/{velodyne_points,image_02,tracklet_labels.xml}."""

from collections import defaultdict
from functools import cached_property, partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from steadysight.data.images import IMAGE_SUFFIXES
from steadysight.data.kitti_labels import canonical_name
from steadysight.data.kitti_poses import Journey, time_of
from steadysight.data.kitti_sample import KittiSample
from steadysight.data.sample import Sample, files_by_stem
from steadysight.scene.calibration import Calibration
from steadysight.scene.errors import InputError
from steadysight.scene.files import parse_numbers
from steadysight.scene.objects import KITTI_IMAGE_HW, Objects


class _Tracklets:
    def __init__(self, drive: Path) -> None:
        self.path = drive / "tracklet_labels.xml"

    def _numbers(self, element: ElementTree.Element, tags: str) -> list[float]:
        return [
            parse_numbers([element.findtext(tag, "")], f"{self.path}: <{tag}>")[0]
            for tag in tags.split()
        ]

    @cached_property
    def by_frame(self) -> dict[str, list[tuple[str, list[float]]]]:
        try:
            tracklets = ElementTree.parse(self.path).findall("tracklets/item")
        except ElementTree.ParseError as error:
            raise InputError(f"{self.path}: broken XML ({error})") from None
        frames = defaultdict(list)
        for number, tracklet in enumerate(tracklets):
            name = tracklet.findtext("objectType", "").strip()
            name = "Person_sitting" if name.lower() == "person (sitting)" else canonical_name(name)
            length, width, height, first = self._numbers(tracklet, "l w h first_frame")
            for frame, pose in enumerate(tracklet.findall("poses/item"), int(first)):
                x, y, floor, yaw, occlusion = self._numbers(pose, "tx ty tz rz occlusion")
                row = [x, y, floor + height / 2, length, width, height, yaw, occlusion, number]
                frames[str(frame).lstrip("0")].append((name, row))
        return frames

    def read(self, frame: str) -> Objects:
        rows = self.by_frame[frame.lstrip("0")]
        table = np.array([row for _, row in rows]).reshape(-1, 9)
        return Objects.in_view(
            np.array([name for name, _ in rows], dtype=np.str_),
            table[:, :7],
            np.ones(len(rows)),
            Calibration.from_kitti(self.path.parent.parent),
            KITTI_IMAGE_HW,
            occlusion=np.where(np.isin(table[:, 7], (0, 1, 2)), table[:, 7], 3),
            ids=table[:, 8].astype(int),
        )


def find_drives(root: Path) -> list[Path]:
    """`root` is a drive, a day or the folder of days."""
    patterns = ("velodyne_points", "*/velodyne_points", "*/*/velodyne_points")
    return sorted(path.parent for pattern in patterns for path in root.resolve().glob(pattern))


def raw_samples(root: Path, drive_name: str | None) -> list[Sample]:
    drives = find_drives(root)
    chosen = [d for d in drives if drive_name in (None, d.name) or f"_{drive_name}_" in d.name]
    if not chosen:
        raise InputError(
            f"{root}: no drive {drive_name} (there: {', '.join(d.name for d in drives)})"
        )
    samples: list[Sample] = []
    for drive in chosen:
        images = files_by_stem(drive / "image_02" / "data", *IMAGE_SUFFIXES)
        read, name = _Tracklets(drive).read, drive.name
        journey = Journey(drive / "oxts" / "data", drive.parent / "calib_imu_to_velo.txt")
        samples += [
            KittiSample(
                f"{name}_{n}",
                name,
                scan,
                images.get(n),
                drive.parent,
                partial(read, n),
                time_s=time_of(n),
                pose=partial(journey.pose, n),
            )
            for n, scan in files_by_stem(drive / "velodyne_points" / "data", ".bin").items()
        ]
    return samples
