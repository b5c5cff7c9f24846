"""Following boxes and obstacles from frame to frame. It needs only NumPy."""

import math
import warnings
from collections import deque

import numpy as np

from steadysight.data.trajectories import HISTORY, STEP_S
from steadysight.safety import kalman
from steadysight.safety.clusters import clustered
from steadysight.safety.tracks import OBSTACLE, Tracks
from steadysight.scene.arrays import Bools, Floats, Ints
from steadysight.scene.boxes import is_vehicle, transform_boxes, wrap_angle
from steadysight.scene.calibration import check_rigid
from steadysight.scene.errors import InputError
from steadysight.scene.pairing import best_pairs
from steadysight.scene.result import Result

MAX_GAP_S = 2.0
_VEHICLE, _SMALL, _LOOSE, _FIXED = range(4)  # kinds; the last two are obstacles
# By kind, along the heading and across it: the spread of a new track's velocity; of acceleration.
_SPEEDS = np.array([[10, 1.0], [2.5, 2.0], [4, 4], [0.01, 0.01]])
_PUSHES = np.array([[3, 1.5], [2, 2], [2, 2], [0.01, 0.01]])
_EGO_SPEED, _EGO_PUSH = 10.0, 4.0  # with no poses, the sensor's own motion adds these
_GATE, _SLACK_M, _MAX_JUMP_M, _MAX_SPEED = 11.0, 0.35, 2.0, 45.0
_SURE, _HITS, _OBSTACLE_HITS, _OBSTACLE_HOLD_S = 0.6, 2, 3, 0.35
_RECALLED_FRAMES, _SAME_PLACE_M = 6, 0.6
_CLOSE_M, _MIN_COSINE_AHEAD, _SETTLING_FRAMES = 25.0, 0.82, 3
_TRACK = np.dtype(
    [
        ("id", int),
        ("kind", int),
        ("state", float, 4),
        ("covariance", float, (4, 4)),
        ("shape", float, 5),  # z, l, w, h and yaw, in the world
        ("variance", float, 7),  # of the last box, in the frame of its points
        ("score", float),
        ("hits", int),
        ("seen_s", float),
        ("label", int),
        ("lead", float),  # of that label over all others, in score
        ("contested", bool),
        ("confirmed", bool),
        ("sudden", bool),
    ],
    align=True,
)


class Tracker:
    """Give it each frame's result in turn.

    hold_s: how long an object that vanishes is kept, moving on as it was.
    points_from_sensor: as in `Calibration`; it says which way is ahead.
    """

    def __init__(self, hold_s: float = 1.0, points_from_sensor: Floats | None = None) -> None:
        if not 0 <= hold_s <= 60:
            raise InputError(f"hold_s must be from 0 to 60, not {hold_s}")
        self.hold_s = hold_s
        self._sensor = np.eye(4) if points_from_sensor is None else points_from_sensor
        self._names, self._next_id, self._time_s = [OBSTACLE], 0, -math.inf
        self._restart(False)

    def _restart(self, over_ground: bool) -> None:
        self.over_ground, self._frames = over_ground, 0
        self._tracks = np.zeros(0, _TRACK)
        self._pose: Floats = np.eye(4)
        self._motion: Floats = np.zeros((4, 4))  # of the pose, in a second
        self._past: deque[tuple[float, Ints, Floats]] = deque()
        self._columns: deque[tuple[float, Floats]] = deque(maxlen=_RECALLED_FRAMES)

    def update(self, result: Result, time_s: float, pose: Floats | None = None) -> Tracks:
        """`pose` is world_from_points, 4x4, for any fixed world with z up."""
        gap_s = self._advance(time_s, pose)
        columns_xy = result.obstacles[:, :2] @ self._pose[:2, :2].T + self._pose[:2, 3]
        self._columns.append((time_s, columns_xy))
        tracks, found = self._tracks, self._measurements(result, columns_xy)
        push = self._spread(_PUSHES, _EGO_PUSH, tracks["kind"], tracks["shape"][:, 4])
        tracks["state"], tracks["covariance"] = kalman.predicted(
            tracks["state"], tracks["covariance"], push, gap_s
        )
        rows, columns = best_pairs(self._costs(found, gap_s))
        born = np.delete(found, columns)
        born["id"] = self._next_id + np.arange(len(born))
        born["sudden"] = self._from_nowhere(born)
        self._next_id += len(born)
        tracks[rows] = _merged(tracks[rows], found[columns])
        tracks["state"][self._sliding(), 2:] = 0
        tracks = np.concatenate([tracks[self._worth_holding(result)], born], dtype=_TRACK)
        tracks["confirmed"] |= tracks["hits"] >= np.where(
            tracks["kind"] >= _LOOSE, _OBSTACLE_HITS, _HITS
        )
        self._tracks, self._frames = tracks, self._frames + 1
        self._past.append((time_s, tracks["id"].copy(), tracks["state"][:, :2].copy()))
        while self._past[0][0] < time_s - HISTORY * STEP_S:
            self._past.popleft()
        return self._report()

    def histories(self, ids: Ints) -> Floats:
        """(N, 20, 2) places at 10 Hz up to now, in this frame's axes, for a `Forecaster`."""
        times_s = np.array([time_s for time_s, _, _ in self._past])
        places = np.full((len(ids), len(times_s), 2), np.nan)
        for step, (_, known, xy) in enumerate(self._past):
            rows, columns = np.nonzero(np.asarray(ids)[:, None] == known)
            places[rows, step] = xy[columns]
        wanted_s, even = (
            self._time_s + STEP_S * np.arange(1 - HISTORY, 1),
            np.full((len(ids), HISTORY, 2), np.nan),
        )
        for row, axis in np.ndindex(len(ids), 2):
            if (there := np.isfinite(places[row, :, axis])).any():
                even[row, :, axis] = np.interp(
                    wanted_s + 1e-6, times_s[there], places[row, there, axis], np.nan
                )
        moved: Floats = (even - self._pose[:2, 3]) @ self._pose[:2, :2]
        return moved

    def _advance(self, time_s: float, pose: Floats | None) -> float:
        if not math.isfinite(time_s) or time_s <= self._time_s:
            raise InputError(f"times must rise, and {time_s} s follows {self._time_s} s")
        pose = None if pose is None else check_rigid(pose, "pose")
        gap_s, self._time_s = time_s - self._time_s, time_s
        if gap_s > MAX_GAP_S or (pose is not None and not self.over_ground):
            if self._frames:
                cause = f"a gap of {gap_s:.3g} s" if gap_s > MAX_GAP_S else "the first pose"
                warnings.warn(f"all tracks start afresh after {cause}", stacklevel=3)
            self._restart(pose is not None)
            self._pose = self._pose if pose is None else pose
            return 0.0
        if pose is not None:
            self._motion, self._pose = (pose - self._pose) / gap_s, pose
        elif self.over_ground:
            warnings.warn("a pose is missing; the vehicle is taken to go straight on", stacklevel=3)
            self._pose = self._pose + self._motion * (0, 0, 0, gap_s)
        return gap_s

    def _spread(self, by_kind: Floats, ego: float, kinds: Ints, yaw: Floats) -> Floats:
        return kalman.ellipses(by_kind[kinds] + (0 if self.over_ground else ego), yaw)

    def _measurements(self, result: Result, columns_xy: Floats) -> np.ndarray:
        """Each detection and each cluster of obstacles, as the track that it would start."""
        turn, count = self._pose[:2, :2], len(result.boxes)
        clusters, tiled = clustered(result.obstacles, columns_xy)
        boxes = transform_boxes(np.vstack([result.boxes, clusters]), self._pose)
        labels = result.labels.tolist()
        self._names += sorted(set(labels) - set(self._names))
        found = np.zeros(len(boxes), _TRACK)
        found["kind"] = np.concatenate([~is_vehicle(result.boxes), _LOOSE + tiled])
        found["label"][:count] = [self._names.index(label) for label in labels]
        found["score"][:count] = found["lead"][:count] = result.scores
        found["state"][:, :2], found["shape"] = boxes[:, :2], boxes[:, 2:]
        found["variance"][:count] = result.box_std**2 + 1e-6
        found["variance"][count:] = (0.2 + 0.12 * clusters[:, 3:5].max(1, keepdims=True)) ** 2
        found["covariance"][:, :2, :2] = (turn * found["variance"][:, None, :2]) @ turn.T
        found["covariance"][:, 2:, 2:] = self._spread(
            _SPEEDS, _EGO_SPEED, found["kind"], boxes[:, 6]
        )
        found["hits"], found["seen_s"], found["confirmed"] = (
            1,
            self._time_s,
            found["score"] >= _SURE,
        )
        return found

    def _costs(self, found: np.ndarray, gap_s: float) -> Floats:
        tracks = self._tracks
        places = [each["state"][:, 0] + 1j * each["state"][:, 1] for each in (tracks, found)]
        offsets = places[1] - places[0][:, None]
        reach_m = _MAX_JUMP_M + _MAX_SPEED * gap_s
        rows, columns = np.nonzero(offsets.real**2 + offsets.imag**2 < reach_m**2)
        offset_m = offsets[rows, columns].view(float).reshape(-1, 2)
        spread = tracks["covariance"][:, :2, :2][rows] + found["covariance"][:, :2, :2][columns]
        lengths = kalman.surprise(offset_m, spread + _SLACK_M**2 * np.eye(2))
        ours, theirs = tracks["kind"][rows], found["kind"][columns]
        allowed = (lengths < _GATE) & ((ours == theirs) | ((ours >= _LOOSE) & (theirs >= _LOOSE)))
        costs = np.full(offsets.shape, np.inf)
        # A vague track must not take what a precise one explains.
        vagueness = np.log(spread[:, 0, 0] + spread[:, 1, 1])
        costs[rows, columns] = np.where(allowed, lengths + 2 * vagueness, np.inf)
        return costs

    def _sliding(self) -> Ints:
        """Obstacles that seem to have moved to a place that was taken already.

        The visible part of a wall slides along it so, as the view changes.
        """
        tracks, (then_s, then_xy) = self._tracks, self._columns[0]
        state, shape = tracks["state"], tracks["shape"]
        moved_m = np.hypot(state[:, 2], state[:, 3]) * (self._time_s - then_s)
        cleared = moved_m > np.hypot(shape[:, 1], shape[:, 2]) + _SAME_PLACE_M
        rows = np.flatnonzero(cleared & (tracks["kind"] == _LOOSE))
        taken = (((state[rows, None, :2] - then_xy) ** 2).sum(2) < _SAME_PLACE_M**2).any(1)
        sliding: Ints = rows[taken & self.over_ground]
        return sliding

    def _from_nowhere(self, born: np.ndarray) -> Bools:
        """Close ahead, with nothing there before and nothing in the way."""
        sensor = self._pose @ self._sensor
        here, ahead = complex(*sensor[:2, 3]), complex(*sensor[:2, 0])
        new = born["state"][:, 0] + 1j * born["state"][:, 1] - here
        sudden: Bools = (abs(new) < _CLOSE_M) & (
            (new * ahead.conjugate()).real > _MIN_COSINE_AHEAD * abs(new)
        )
        if self._frames < _SETTLING_FRAMES or not sudden.any():
            return np.zeros(len(born), bool)
        others = self._tracks[~self._tracks["sudden"]]
        old = others["state"][:, 0] + 1j * others["state"][:, 1] - here
        radius_m = np.hypot(others["shape"][:, 1], others["shape"][:, 2]) / 2
        seen = new[sudden, None] * np.exp(-1j * np.angle(old))  # x is along the ray to the other
        behind = seen.real > abs(old) - radius_m - 1
        in_line = abs(seen.imag) < radius_m * seen.real / np.maximum(abs(old), 1) + 1
        sudden[sudden] = ~(behind & in_line).any(1)
        return sudden

    def _worth_holding(self, result: Result) -> Bools:
        tracks = self._tracks
        unseen_s, obstacle = self._time_s - tracks["seen_s"], tracks["kind"] >= _LOOSE
        limit_s = np.where(obstacle, min(self.hold_s, _OBSTACLE_HOLD_S), self.hold_s)
        if result.health.lidar != "ok":  # its silence is then no sign that a thing has gone
            limit_s = 2 * limit_s
        kept: Bools = (
            unseen_s
            <= np.where(tracks["confirmed"], limit_s, min(self.hold_s, 1.5 * STEP_S)) + 1e-6
        )
        # An obstacle that a box now explains has not vanished.
        rows = np.flatnonzero(obstacle & (unseen_s > 0) & kept)
        xy = (tracks["state"][rows, :2] - self._pose[:2, 3]) @ self._pose[:2, :2]
        kept[rows] = ~(
            ((xy[:, None] - result.boxes[:, :2]) ** 2).sum(2) < (result.boxes[:, 3] / 2 + 0.5) ** 2
        ).any(1)
        return kept

    def _report(self) -> Tracks:
        tracks, back = self._tracks, np.linalg.inv(self._pose)
        axes = np.zeros((4, 4))
        axes[:2, :2] = axes[2:, 2:] = back[:2, :2]
        covariances = axes @ tracks["covariance"] @ axes.T
        # A detector errs alike from frame to frame, so many looks are no surer than the last.
        variance = tracks["variance"].copy()
        variance[:, :2] = np.maximum(variance[:, :2], covariances[:, (0, 1), (0, 1)])
        return Tracks(
            ids=tracks["id"].copy(),
            labels=np.array(self._names)[tracks["label"]],
            contested=tracks["contested"].copy(),
            scores=tracks["score"].copy(),
            boxes=transform_boxes(np.hstack([tracks["state"][:, :2], tracks["shape"]]), back),
            box_std=np.sqrt(variance),
            velocities=tracks["state"][:, 2:] @ back[:2, :2].T,
            covariances=covariances,
            confirmed=tracks["confirmed"].copy(),
            held_s=self._time_s - tracks["seen_s"],
            sudden=tracks["sudden"].copy(),
        )


def _merged(tracks: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Each track, with the measurement in the same row."""
    noise = found["covariance"][:, :2, :2]
    tracks["state"], tracks["covariance"] = kalman.corrected(
        tracks["state"], tracks["covariance"], found["state"][:, :2], noise
    )
    obstacle = found["kind"] >= _LOOSE
    fixed = found["kind"] == _FIXED
    tracks["state"][fixed] = found["state"][fixed]
    change = found["shape"] - tracks["shape"]
    change[:, 4] = wrap_angle(change[:, 4], math.pi)  # a detector often swaps front and back
    pace = np.where(obstacle, 1.0, np.maximum(0.4, 1 / (tracks["hits"] + 1)))[:, None]
    tracks["shape"] += change * np.maximum(pace, (0.8, 0, 0, 0, 0.7))
    tracks["score"] += 0.4 * (found["score"] - tracks["score"])
    same = tracks["label"] == found["label"]
    lead = tracks["lead"] + np.where(same, 1, -1) * found["score"]
    tracks["label"], tracks["lead"] = np.where(lead < 0, found["label"], tracks["label"]), abs(lead)
    tracks["contested"] |= ~same
    tracks["confirmed"] |= found["confirmed"]
    tracks["hits"] += 1
    for name in ("kind", "variance", "seen_s"):
        tracks[name] = found[name]
    return tracks
