"""One frame of a data set. Nothing is read until asked for, so a bad file spoils only its frame."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from steadysight.data.images import open_image, read_image
from steadysight.data.scans import read_scan
from steadysight.scene.calibration import Calibration
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame
from steadysight.scene.objects import KITTI_IMAGE_HW, Objects
from steadysight.scene.result import Result


@dataclass(frozen=True)
class Sample:
    name: str
    drive: str  # frames of one drive are near copies, so they are sampled and resampled together
    scan_path: Path | None
    image_path: Path | None = None
    calibration_path: Path | None = None
    label_reader: Callable[[], Objects] | None = None

    def frame(self) -> Frame:
        if self.scan_path is None:
            raise InputError(f"frame {self.name} has no scan: velodyne/{self.name}.bin is missing")
        image = None if self.image_path is None else read_image(self.image_path)
        # An image without its calibration is an error, not a quiet fall back to LiDAR alone.
        placed = image is not None or (self.calibration_path and self.calibration_path.exists())
        return Frame(read_scan(self.scan_path), image, self.calibration() if placed else None)

    def calibration(self) -> Calibration:
        if self.calibration_path is None:
            raise InputError(
                f"{self.scan_path}: no calibration goes with this scan; see --calibration"
            )
        return Calibration.from_kitti(self.calibration_path)

    def labels(self) -> Objects:
        if self.label_reader is None:
            raise InputError(f"{self.scan_path}: no labels go with this scan")
        return self.label_reader()

    def image_hw(self) -> tuple[int, int]:
        """The extent of the labelled view; KITTI's usual one where there is no image."""
        if self.image_path is None:
            return KITTI_IMAGE_HW
        with open_image(self.image_path) as image:
            return image.height, image.width

    def objects_in_view(self, result: Result) -> Objects:
        """A result for this frame, in the terms of its labels."""
        return Objects.in_view(
            result.labels, result.boxes, result.scores, self.calibration(), self.image_hw()
        )


def files_by_stem(folder: Path, *suffixes: str) -> dict[str, Path]:
    """Hidden files, such as the "._" twins that macOS leaves, are not data."""
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return {p.stem: p for p in paths if p.suffix.lower() in suffixes and p.name[0] != "."}
