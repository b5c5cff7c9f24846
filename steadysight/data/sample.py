"""One frame of a data set. Nothing is read until asked for, so a bad file spoils only its frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from steadysight.data.cloud import Cloud
from steadysight.scene.arrays import Bools, Floats, Pixels
from steadysight.scene.calibration import Calibration
from steadysight.scene.frame import Frame
from steadysight.scene.objects import Boxes, Objects
from steadysight.scene.result import Result
from steadysight.scene.rig import Rig


@dataclass(frozen=True)
class Sample(ABC):
    """Where there are several cameras, "the" image and calibration are the first one's."""

    name: str
    drive: str  # frames of one drive are near copies, so they are sampled and resampled together
    scan_path: Path | None
    image_path: Path | None = None
    _: KW_ONLY
    time_s: float | None = None
    pose: Callable[[], Floats | None] = lambda: None  # world_from_points, if it is known

    @abstractmethod
    def cloud(self) -> Cloud: ...

    @abstractmethod
    def frame(self) -> Frame: ...

    @abstractmethod
    def rig(self) -> Rig: ...

    @abstractmethod
    def raw_images(self) -> dict[str, Pixels]:
        """By the rig's names for its cameras, as they were taken."""

    @abstractmethod
    def image(self) -> Pixels | None:
        """Undistorted."""

    @abstractmethod
    def image_hw(self) -> tuple[int, int]:
        """The extent of the view that `labels` covers."""

    @abstractmethod
    def calibration(self) -> Calibration: ...

    @abstractmethod
    def labels(self) -> Objects:
        """Those in the camera's view, in KITTI's terms."""

    @abstractmethod
    def boxes(self) -> Boxes:
        """Every label, in the frame of the points."""

    @abstractmethod
    def labelled(self, xyz: Floats) -> tuple[Bools, Bools]:
        """Which of (N, 3) points the labels cover, and which of those they expressly leave open."""

    def facing_forward(self) -> "Sample":
        """In the sensor's own frame, with the camera that looks ahead, as KITTI's frames are."""
        return self

    def objects_in_view(self, result: Result | Boxes) -> Objects:
        """A result for this frame, in the terms of its labels."""
        return Objects.in_view(
            result.labels, result.boxes, result.scores, self.calibration(), self.image_hw()
        )


def files_by_stem(folder: Path, *suffixes: str) -> dict[str, Path]:
    """Hidden files, such as the "._" twins that macOS leaves, are not data."""
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return {p.stem: p for p in paths if p.suffix.lower() in suffixes and p.name[0] != "."}
