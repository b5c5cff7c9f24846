"""What the tracker says of one frame."""

from dataclasses import dataclass, fields, replace

import numpy as np

from steadysight.scene.arrays import Bools, Floats, Ints, Names

OBSTACLE = "Obstacle"


@dataclass(frozen=True, eq=False)
class Tracks:
    """A row for each track, in the frame of that scan's points."""

    ids: Ints  # never used again
    labels: Names  # the class most often seen, or OBSTACLE
    contested: Bools  # it has been taken for more than one class
    scores: Floats  # recent detections' mean
    boxes: Floats  # (N, 7)
    box_std: Floats  # (N, 7)
    velocities: Floats  # (N, 2) m/s over the ground; with no poses, relative to the sensor
    covariances: Floats  # (N, 4, 4) of x, y, vx and vy
    confirmed: Bools  # seen often or surely enough
    held_s: Floats  # since it was last seen; 0 if it is in this frame
    sudden: Bools  # it appeared close by, where open space had been seen

    def __len__(self) -> int:
        return len(self.ids)

    def where(self, keep: Bools) -> "Tracks":
        return replace(self, **{each.name: getattr(self, each.name)[keep] for each in fields(self)})

    @property
    def objects(self) -> "Tracks":
        """The confirmed ones that have a class."""
        return self.where(self.confirmed & (self.labels != OBSTACLE))

    @classmethod
    def exact(cls, boxes: Floats, labels: Names, velocities: Floats) -> "Tracks":
        """What perfect perception would give."""
        count, never = len(boxes), np.zeros(len(boxes), bool)
        errors = (np.zeros((count, 7)), velocities, np.zeros((count, 4, 4)))
        return cls(
            np.arange(count),
            labels,
            never,
            np.ones(count),
            boxes,
            *errors,
            ~never,
            np.zeros(count),
            never,
        )
