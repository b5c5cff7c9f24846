"""An imprecise world model: all that the tracks may mean, at a risk level (Salay et al., 2020).

Its frame is the sensor's, with x along a straight lane. A smaller alpha only ever adds worlds.
"""

from dataclasses import dataclass

import numpy as np

from steadysight.safety.error_bounds import ErrorBounds
from steadysight.safety.tracks import OBSTACLE, Tracks
from steadysight.scene.arrays import Bools, Floats
from steadysight.scene.health import Health

SOMETHING = "Something"
_SUPERCLASSES = {
    "Vulnerable": {"Pedestrian", "Cyclist"},
    "Road user": {"Car", "Pedestrian", "Cyclist"},
}
_DEGRADED_SHARE = 0.6  # of the seen range; fog of severity 5 leaves 35 m of 60
_CLEARLY = 2.5  # spreads by which a speed must differ from 0, where standing is the assumption
_WEDGE_HALF_WIDTH_DEG = 15.0  # a wedge within this of ahead may hide the lane


@dataclass(frozen=True, eq=False)
class World:
    """Intervals are (N, 2, 2): for each thing, along x and y, from least to most."""

    classes: tuple[frozenset[str], ...]
    low_edges_m: Floats  # where its rear and right edges may be
    high_edges_m: Floats  # and its front and left
    velocities: Floats
    tall: Bools  # it may hide a person
    seen_m: float  # beyond this, anything may stand

    @property
    def names(self) -> list[str]:
        """The narrowest class or superclass that covers each."""
        return [superclass(each) for each in self.classes]


def superclass(classes: frozenset[str]) -> str:
    if len(classes) == 1 and OBSTACLE not in classes:
        return next(iter(classes))
    return next((name for name, members in _SUPERCLASSES.items() if classes <= members), SOMETHING)


def _around(middle: Floats, half: Floats) -> Floats:
    return np.stack([middle - half, middle + half], -1)


def seen_range_m(health: Health | None, healthy_m: float) -> float:
    if health is None or health.lidar == "ok":
        return healthy_m
    ahead = any(
        a < _WEDGE_HALF_WIDTH_DEG and b > -_WEDGE_HALF_WIDTH_DEG
        for a, b in health.missing_wedges_deg
    )
    return 0.0 if health.lidar == "blind" or ahead else healthy_m * _DEGRADED_SHARE


def world_at_risk(
    tracks: Tracks, health: Health | None, alpha: float, bounds: ErrorBounds
) -> World:
    """Each interval is wrong with a chance of about `alpha`. At 1, they are the estimates alone."""
    tracks = tracks.where(tracks.confirmed | (tracks.labels != OBSTACLE))
    boxes, spread, obstacle = tracks.boxes, tracks.box_std, tracks.labels == OBSTACLE
    # An obstacle's box is round its returns already, by up to a column's width.
    doubt = ~obstacle[:, None] | (tracks.held_s > 0)[:, None]
    shift_m = bounds.width("position", alpha) * spread[:, :2] * doubt
    sizes_m = _around(
        boxes[:, 3:5], bounds.width("size", alpha) * spread[:, 3:5] * ~obstacle[:, None]
    ).clip(0)
    turn = bounds.width("yaw", alpha) * spread[:, 6:] * ~obstacle[:, None]
    cos, sin = (_around(abs(f(boxes[:, 6:])), turn).clip(0, 1) for f in (np.cos, np.sin))
    half_m = (sizes_m * cos + sizes_m[:, ::-1] * sin) / 2
    centres_m = _around(boxes[:, :2], shift_m)

    speed_spread = np.sqrt(tracks.covariances[:, (2, 3), (2, 3)])
    velocities = _around(tracks.velocities, bounds.width("speed", alpha) * speed_spread)
    clearly = abs(tracks.velocities) > _CLEARLY * speed_spread
    # Three assumptions, or any new track would call for an emergency stop: a thing seen only once
    # keeps its lane; an obstacle stands, and nothing comes towards us, until it is clearly seen to.
    velocities[~tracks.velocities.any(1), 1] = 0
    velocities[obstacle[:, None] & ~clearly] = 0
    oncoming = clearly[:, 0] & (tracks.velocities[:, 0] < 0)
    velocities[~oncoming, 0] = velocities[~oncoming, 0].clip(0)

    anything = frozenset({OBSTACLE, *bounds.confusions})
    classes = [
        anything if unsure else bounds.classes(label, alpha)
        for label, unsure in zip(tracks.labels.tolist(), obstacle | tracks.contested, strict=True)
    ]
    return World(
        tuple(classes),
        centres_m - half_m[..., ::-1],
        centres_m + half_m,
        velocities,
        (boxes[:, 5] > 1.3) & (boxes[:, 3:5].max(1) > 1.5),
        seen_range_m(health, bounds.seen_m(alpha)),
    )
