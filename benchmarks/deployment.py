"""Accuracy in each precision and with each encoder; or memory over many frames."""

from dataclasses import replace

import numpy as np

from benchmarks.common import exported, mean_aps, options, run, share
from benchmarks.ghosts import ghost_trials
from steadysight import Detector, open_dataset
from steadysight.deploy.timing import process_mb
from steadysight.scene.overlap import footprint_intersection_m2


def soak(detector: Detector, frames: list, count: int) -> None:
    """Each scan is cut to a length of its own, as a real sensor's are."""
    rng = np.random.default_rng(0)
    for number in range(1, count + 1):
        frame = frames[number % len(frames)]
        detector(
            replace(frame, points=frame.points[: int(len(frame.points) * rng.uniform(0.8, 1))])
        )
        if number % max(count // 10, 1) == 0:
            print(f"after {number:,} frames: {process_mb('VmRSS'):.0f} MB", flush=True)


def main() -> None:
    given = options(
        __doc__,
        soak={"type": int, "metavar": "FRAMES"},
        threads={"type": int},
        model={"help": "to soak"},
    )
    if given.soak:
        samples = given.samples[::2] + open_dataset(given.data / "kitti_full")[:2]
        soak(
            Detector(given.model, threads=given.threads),
            [sample.frame() for sample in samples],
            given.soak,
        )
        return
    variants = {
        "fp32": (),
        "fp16": ("--precision", "fp16"),
        "int8": ("--precision", "int8", "--calibrate-on", str(given.data / "kitti")),
        "sparse encoder": ("--encoder", "sparse"),
    }
    ghosts, reference = list(ghost_trials(given.samples))[::4], None
    for name, switches in variants.items():
        detector = Detector(
            exported(given.checkpoint, *switches), threads=given.threads, min_score=0
        )
        results = run(detector, given.samples)
        reference = reference or results
        print(f"\n{name}: mean AP {np.round(mean_aps(given.samples, results), 2)}")
        moves_m = [
            np.linalg.norm(a.boxes[a.scores > 0.5, None, :3] - b.boxes[:, :3], axis=2).min(
                1, initial=9
            )
            for a, b in zip(reference, results, strict=True)
        ]
        share("fp32's boxes over 0.5 that come back within 10 cm", np.concatenate(moves_m) < 0.1)
        share("frames with healthy sensors", [result.health.ok for result in results])
        share(
            "frames with every output finite",
            [
                all(np.isfinite(v).all() for v in detector.outputs(s.frame()).values())
                for s in given.samples[::4]
            ],
        )
        detector.min_score = 0.3
        accepted = [
            (footprint_intersection_m2(box, detector(frame).boxes) > 0.2).any()
            for frame, box in ghosts
        ]
        share("replayed ghosts accepted", accepted)


if __name__ == "__main__":
    main()
