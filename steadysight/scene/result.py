"""What the detector says of one frame."""

from dataclasses import dataclass

import numpy as np

from steadysight.scene.arrays import Bools, Floats, Names, Pixels
from steadysight.scene.health import Health

MEMBERS = ("lidar", "early", "late")
REJECTION_REASONS = ("rays_pass_through", "no_shadow", "too_few_points")


@dataclass(frozen=True, eq=False)
class MemberVote:
    """What one member said of each of the result's N boxes."""

    boxes: Floats  # (N, 7)
    scores: Floats  # (N,)
    cast: Bools  # (N,) False where it had no view of the box, or lost its vote


@dataclass(frozen=True, eq=False)
class Rejected:
    box: Floats  # (7,)
    label: str
    score: float
    reason: str  # one of REJECTION_REASONS


@dataclass(frozen=True, eq=False)
class CameraResult:
    """The camera branch alone."""

    boxes: Floats  # (D, 4) left, top, right, bottom, in the image's pixels; best score first
    labels: Names
    scores: Floats
    segmentation: Pixels  # (h, w) indices into SEGMENT_CLASSES; coarser than the image, same view

    def segmentation_at(self, size_hw: tuple[int, ...]) -> Pixels:
        """At the size of the image, or any other."""
        rows, columns = (
            ((np.arange(size) + 0.5) * cells / size).astype(int)
            for size, cells in zip(size_hw[:2], self.segmentation.shape, strict=True)
        )
        larger: Pixels = self.segmentation[rows][:, columns]
        return larger


@dataclass(frozen=True, eq=False)
class Result:
    boxes: Floats  # (N, 7) x y z l w h yaw, in the frame of the input points; best score first
    labels: Names  # (N,)
    scores: Floats  # (N,) probability that such an object is there
    box_std: Floats  # (N, 7)
    class_uncertainty: Floats  # (N, 2) the model's part and the data's, in nats
    doubt: Floats  # (N,) higher for boxes that are more likely wrong; a ranking, not a chance
    votes: dict[str, MemberVote]  # by the names in MEMBERS
    rejected: tuple[Rejected, ...]
    obstacles: Floats  # (M, 7) solid things above the ground that no box explains; nearest first
    health: Health
    camera: CameraResult | None  # None without an image
    other_cameras: tuple[CameraResult | None, ...] = ()
