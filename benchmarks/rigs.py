"""Other mountings, other ways of storing a scan, and other sensors; and what they cost."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import exported, mean_aps, options
from benchmarks.other_rigs import other_rigs
from steadysight import Detector, Frame, Result, open_dataset, read_scan
from steadysight.data.rig_file import format_rig
from steadysight.data.sample import Sample
from steadysight.deploy.timing import taking_turns
from steadysight.scene.arrays import Floats
from steadysight.scene.boxes import count_inside, transform_boxes, transform_points
from steadysight.scene.poses import from_angles, pose_of

_MOVES = {f"raised {m:g} m": pose_of(np.eye(3), (0, 0, m)) for m in (-3, -0.6, 0.4, 3)}
_MOVES |= {f"pitched {d} deg": pose_of(from_angles(0, np.radians(d), 0)) for d in (-3, 3)}
_MOVES["rolled 3 deg"] = pose_of(from_angles(np.radians(3), 0, 0))
_STORED = {
    "as recorded": lambda points: points,
    "float64, intensity x 5,000, more columns, NaN rows": lambda points: np.insert(
        np.tile(points.astype(float) * (1, 1, 1, 5000), 2), np.arange(0, len(points), 2), np.nan, 0
    ),
    "every point twice": lambda points: np.tile(points, (2, 1)),
}


def moved(detector: Detector, frame: Frame, motion: Floats) -> Result:
    """The detector is not told: only the camera's calibration follows the points."""
    assert frame.calibration is not None
    placed = frame.calibration.camera_from_lidar @ np.linalg.inv(motion)
    points = transform_points(frame.points[:, :3], motion)
    result = detector(
        Frame(points, frame.image, replace(frame.calibration, camera_from_lidar=placed))
    )
    return replace(result, boxes=transform_boxes(result.boxes, np.linalg.inv(motion)))


def tally(sample: Sample, result: Result) -> Counter[str]:
    truth, counts = sample.boxes(), Counter[str]()
    required = (count_inside(sample.frame().points, truth.boxes) >= 20) & (
        np.hypot(*truth.boxes[:, :2].T) < 40
    )
    for name in ("Car", "Pedestrian"):
        true, found = truth.labels == name, result.boxes[result.labels == name]
        pairs = np.linalg.norm(truth.boxes[:, None, :2] - found[:, :2], axis=2) < 1
        near = np.hypot(*found[:, :2].T) < 40
        counts[f"{name} found"] = int((pairs.any(1) & true & required).sum())
        counts[f"{name} required"] = int((true & required).sum())
        counts[f"{name} right"] = int((pairs[true].any(0) & near).sum())
        counts[f"{name} reported"] = int(near.sum())
    cars = truth.boxes[truth.labels == "Car", :2]
    counts["cars rejected"] = sum(
        (np.hypot(*(cars - r.box[:2]).T) < 2).any() for r in result.rejected
    )
    counts.update([f"LiDAR {result.health.lidar}"])
    counts.update(
        f"camera {state}" for state in (result.health.camera, *result.health.other_cameras)
    )
    return counts


def main() -> None:
    given = options(__doc__, only={"choices": ("kitti", "sensors", "speed")})
    default = Detector(exported(given.checkpoint), min_score=0)
    if given.only in (None, "kitti"):
        frames = [sample.frame() for sample in given.samples]
        for name, change in _STORED.items():
            results = [default(replace(frame, points=change(frame.points))) for frame in frames]
            print(f"{name}: Car mean AP {mean_aps(given.samples, results)[0]:.1f}", flush=True)
        for name, motion in _MOVES.items():
            results = [moved(default, frame, motion) for frame in frames]
            print(f"{name}: Car mean AP {mean_aps(given.samples, results)[0]:.1f}", flush=True)

    rigs, detectors = other_rigs(given.data), {}
    for name in {"kitti": [], "speed": ["nuscenes"]}.get(given.only, rigs):
        with TemporaryDirectory() as folder:
            (path := Path(folder, "rig.json")).write_text(format_rig(rigs[name][0].rig()))
            detectors[name] = detector = Detector(exported(given.checkpoint, "--rig", str(path)))
        counts = Counter[str]()
        for sample in rigs[name]:
            counts.update(tally(sample, detector(sample.frame())))
        print(name, ", ".join(f"{key} {count}" for key, count in counts.items()), flush=True)

    if given.only in (None, "speed"):
        full, six = open_dataset(given.data / "kitti_full")[0], rigs["nuscenes"][0].frame()
        jobs = {
            "default, cropped scan": partial(default, given.samples[0].frame()),
            "default, full scan": partial(default, full.frame()),
            "all round with 6 cameras, nuScenes": partial(detectors["nuscenes"], six),
            "the same, with a 64-beam scan": partial(
                detectors["nuscenes"], replace(six, points=full.frame().points)
            ),
        }
        scans = [full.scan_path, rigs["lyft"][0].scan_path, rigs["argoverse2"][0].scan_path]
        for path in [*scans, given.data / "clouds/ouster_os1.ply"]:
            jobs[f"reading a {path.suffix} of {len(read_scan(path)):,} points"] = partial(
                read_scan, path
            )
        for name, times in taking_turns({n: [job] * 4 for n, job in jobs.items()}, 5).items():
            print(f"{name}: {np.median(times):.1f} ms")


if __name__ == "__main__":
    main()
