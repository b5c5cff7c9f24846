"""Tracking a recorded sequence, and its tracks in KITTI's terms and as JSON."""

import json
from dataclasses import asdict

import numpy as np

from steadysight.data.kitti_labels import format_objects
from steadysight.data.kitti_poses import PERIOD_S
from steadysight.data.result_json import listed
from steadysight.data.sample import Sample
from steadysight.safety.forecaster import Forecast
from steadysight.safety.tracker import Tracker
from steadysight.safety.tracks import Tracks
from steadysight.scene.errors import InputError
from steadysight.scene.objects import Objects
from steadysight.scene.result import Result

FORMAT_VERSION = 1
# KITTI's format cannot say that a track is held, so only a sure one is shown, for one frame.
_SHOWN_HELD_S, _SHOWN_SCORE = 0.15, 0.7


def follow(tracker: Tracker, sample: Sample, result: Result, number: int) -> Tracks:
    """Frames with no times are taken to be at 10 Hz."""
    time_s, pose = number * PERIOD_S if sample.time_s is None else sample.time_s, sample.pose()
    try:
        return tracker.update(result, time_s, pose)
    except InputError as error:
        raise InputError(f"frame {sample.name}: {error}") from None


def tracks_in_view(sample: Sample, tracks: Tracks) -> Objects:
    shown = tracks.objects
    shown = shown.where(shown.held_s <= _SHOWN_HELD_S * (shown.scores > _SHOWN_SCORE))
    view = (sample.calibration(), sample.image_hw())
    found = Objects.in_view(shown.labels, shown.boxes, shown.scores, *view, ids=shown.ids)
    leaving = np.isin(found.ids, shown.ids[shown.held_s > 0]) & (found.truncation > 0.05)
    return found.where(~leaving)


def kitti_lines(frame: int, objects: Objects) -> str:
    rows = zip(objects.ids, format_objects(objects).splitlines(), strict=True)
    return "".join(f"{frame} {track} {line}\n" for track, line in rows)


def json_line(sample: Sample, tracks: Tracks, over_ground: bool, forecast: Forecast | None) -> str:
    """`forecast` is of `tracks.objects`."""
    document = {"format_version": FORMAT_VERSION, "frame": sample.name, "time_s": sample.time_s}
    document |= {"over_ground": over_ground, **asdict(tracks.where(tracks.confirmed))}
    if forecast is not None:
        rounded = {
            name: np.round(value.astype(float), 3) for name, value in forecast._asdict().items()
        }
        document["forecast"] = {"ids": tracks.objects.ids, **rounded}
    return json.dumps(document, default=listed, allow_nan=False) + "\n"
