"""Obstacles that both time and physics speak against: ghosts, and weather close to the sensor."""

import numpy as np

from steadysight.safety.tracks import OBSTACLE, Tracks
from steadysight.scene.arrays import Bools, Floats
from steadysight.scene.health import Health

_WEATHER_M = 12.0  # fog and spray echo from within this
_BUMPER_M = (3.5, 1.5)  # ahead and aside; the sensor sees only the top of what is this near
_WEATHER_FRAMES = 20  # for which see-through returns at the bumper count as a sign of weather
_MIN_RAYS, _MIN_PASSING = 20, 0.4


def passing_share(box: Floats, points: Floats) -> float | None:
    """Of the rays that reach its lower body, those that go on; None where too few tell."""
    ahead_m, left_m, up_m, length_m, width_m, height_m, _ = box
    x, y, z = points[points[:, 0] > max(ahead_m - length_m / 2 - 0.5, 0.1), :3].T
    across, up = y / x * ahead_m - left_m, (z / x * ahead_m - up_m) / height_m
    ends_m = x[(abs(across) < 0.4 * width_m) & (up > -0.4) & (up < 0.1)]
    return (
        float((ends_m > ahead_m + length_m / 2 + 0.5).mean()) if len(ends_m) >= _MIN_RAYS else None
    )


class Phantoms:
    """A phantom came from nowhere, or arose close by in bad weather; and rays pass through it.

    A box that the detector accepted is never one, nor is a thing that was followed from afar.
    """

    def __init__(self) -> None:
        self._verdicts: dict[int, bool | None] = {}  # None is above suspicion
        self._weather_left = 0

    def among(self, tracks: Tracks, points: Floats, health: Health) -> Bools:
        """Tracks and points are in the sensor's frame."""
        obstacle = tracks.labels == OBSTACLE
        ahead_m, aside_m = (abs(tracks.boxes[:, :2]) - tracks.boxes[:, 3:5] / 2).T
        at_bumper = (ahead_m < _BUMPER_M[0]) & (aside_m < _BUMPER_M[1])
        shares = [passing_share(box, points) or 0 for box in tracks.boxes[obstacle & at_bumper]]
        if health.lidar == "degraded" or max(shares, default=0) > _MIN_PASSING:
            self._weather_left = _WEATHER_FRAMES
        self._weather_left -= 1
        weather = self._weather_left > 0
        # A suspect that cannot be tested is judged by its company.
        company, verdicts = weather or any(self._verdicts.values()), {}
        for row, track in enumerate(tracks.ids.tolist()):
            box = tracks.boxes[row]
            in_weather = weather and np.hypot(*box[:2]) < _WEATHER_M
            suspect = obstacle[row] and (tracks.sudden[row] or in_weather)
            verdict = self._verdicts.get(track, company if suspect else None)
            if (
                verdict is not None
                and not at_bumper[row]
                and (share := passing_share(box, points)) is not None
            ):
                verdict = share > _MIN_PASSING
            verdicts[track] = verdict
        self._verdicts = verdicts
        return np.array([bool(verdict) for verdict in verdicts.values()], bool)
