"""What a broken or lying sensor costs, and how often `health` notices."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.common import exported, mean_aps, options, run, share
from steadysight import Detector, Frame, open_dataset
from steadysight.scene.boxes import turn
from steadysight.simulation.spoofing import inject

_rng = np.random.default_rng(0)


def turned(frame: Frame, degrees: float) -> Frame:
    assert frame.calibration is not None
    rotation = np.eye(4)
    rotation[:3, :3] = turn(np.eye(3), np.radians(degrees))
    return replace(
        frame,
        calibration=replace(
            frame.calibration, camera_from_lidar=frame.calibration.camera_from_lidar @ rotation
        ),
    )


def with_wedge(frame: Frame, width_deg: float) -> Frame:
    bearing_deg = np.degrees(np.arctan2(frame.points[:, 1], frame.points[:, 0]))
    return replace(
        frame, points=frame.points[np.abs(bearing_deg - _rng.uniform(-25, 25)) > width_deg / 2]
    )


def with_flakes(frame: Frame, count: int) -> Frame:
    """That many rays end early, in the air 2 to 15 m out."""
    rays = _rng.permutation(frame.points[:, :3])[:count]
    shares = np.minimum(
        _rng.uniform(2, 15, count) / np.linalg.norm(rays, axis=1), _rng.uniform(0.3, 0.8, count)
    )
    return replace(frame, points=inject(frame.points, rays * shares[:, None]))


def main() -> None:
    given = options(__doc__)
    model = exported(given.checkpoint)
    detector = Detector(model, min_score=0)
    for name, samples in (
        (given.split, given.samples),
        ("full scans", open_dataset(given.data / "kitti_full")),
    ):
        healths = [result.health for result in run(detector, samples)]
        share(f"clean frames ok, {name}", [health.ok for health in healths])
        print("  ", dict(Counter((health.lidar, health.camera) for health in healths)))

    samples = [sample for sample in given.samples if sample.image_path]
    frames = [sample.frame() for sample in samples]
    lidar_only = mean_aps(samples, run(Detector(model, min_score=0, member="lidar"), samples))[0]
    print(f"on the {len(samples)} frames with an image, LiDAR only: Car mean AP {lidar_only:.2f}")
    strangers = {
        id(frame): frames[(i + len(frames) // 2) % len(frames)].image
        for i, frame in enumerate(frames)
    }
    faults: dict[str, Callable[[Frame], Frame]] = {
        "nothing": lambda f: f,
        "camera black": lambda f: replace(f, image=np.zeros_like(f.image)),
        "camera white": lambda f: replace(f, image=np.full_like(f.image, 255)),
        "camera washed out": lambda f: replace(
            f, image=(np.asarray(f.image) * 0.12 + 190).astype(np.uint8)
        ),
        "camera noise": lambda f: replace(
            f, image=_rng.integers(0, 256, np.shape(f.image), np.uint8)
        ),
        "another frame's image": lambda f: replace(f, image=strangers[id(f)]),
        "camera turned 2 degrees": lambda f: turned(f, _rng.choice([-2, 2])),
        "a wedge of 4 degrees removed": lambda f: with_wedge(f, 4),
        "500 airborne returns": lambda f: with_flakes(f, 500),
    }
    for name, fault in faults.items():
        results = [detector(fault(frame)) for frame in frames]
        share(
            f"{name}: Car mean AP {mean_aps(samples, results)[0]:.2f}; flagged",
            [not r.health.ok for r in results],
        )

    snowy = [with_flakes(frame, 500) for frame in frames]
    for name, path in (
        ("with", model),
        ("without", exported(given.checkpoint, "--without", "point_purification")),
    ):
        detector = Detector(path)
        extra = [
            len(detector(snow).obstacles) - len(detector(frame).obstacles)
            for snow, frame in zip(snowy, frames, strict=True)
        ]
        print(f"500 airborne returns, {name} purification: {np.mean(extra):.0f} more obstacles")


if __name__ == "__main__":
    main()
