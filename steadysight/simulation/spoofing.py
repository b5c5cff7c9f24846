"""A ghost: a few returns of a real object, replayed nearer to the sensor (Sun et al., 2020)."""

import numpy as np
from numpy.random import Generator

from steadysight.scene.arrays import Floats
from steadysight.scene.boxes import from_box_frame, points_inside, to_box_frame

MAX_SPOOFED_POINTS = 200


def ghost_of(xyz: Floats, box: Floats, centre: Floats, rng: Generator) -> tuple[Floats, Floats]:
    """The points of `box` and the box itself, moved to `centre` with the same side showing."""
    local = to_box_frame(xyz[points_inside(xyz, box)], box)
    swing = np.arctan2(centre[1], centre[0]) - np.arctan2(box[1], box[0])
    moved = np.array([*centre, *box[3:6], box[6] + swing])
    return from_box_frame(rng.permutation(local)[:MAX_SPOOFED_POINTS], moved), moved


def inject(points: Floats, spoofed_xyz: Floats) -> Floats:
    """A ray has one return, so each spoofed point takes the place of the real one on its ray."""
    directions = points[:, :3] / np.linalg.norm(points[:, :3], axis=1, keepdims=True)
    cosines = (spoofed_xyz / np.linalg.norm(spoofed_xyz, axis=1, keepdims=True)) @ directions.T
    replaced = cosines.argmax(1)[cosines.max(1) > np.cos(np.radians(0.3))]
    spoofed = np.pad(spoofed_xyz, ((0, 0), (0, points.shape[1] - 3)))
    return np.vstack([np.delete(points, replaced, 0), spoofed]).astype(np.float32)
