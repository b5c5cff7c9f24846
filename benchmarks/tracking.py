"""The tracker's time, and how often the world model's intervals hold the truth."""

import time
from dataclasses import replace

import numpy as np

from benchmarks.common import exported, options
from steadysight import Detector, Tracker, open_dataset
from steadysight.safety.error_bounds import QUANTITIES, ErrorBounds
from steadysight.safety.error_measurement import Errors, measure


def main() -> None:
    given = options(__doc__)
    detector, sequence = (
        Detector(exported(given.checkpoint)),
        open_dataset(given.data / "kitti_tracking", "0001"),
    )
    frames = [(detector(sample.frame()), sample.time_s, sample.pose()) for sample in sequence]
    time.sleep(1)  # the detector's threads spin for a while
    for name, kept in (("boxes and obstacles", None), ("boxes alone", 0)):
        times = []
        for _ in range(5):
            tracker = Tracker()
            for result, time_s, pose in frames:
                shown, start = (
                    replace(result, obstacles=result.obstacles[:kept]),
                    time.perf_counter(),
                )
                tracker.update(shown, time_s, pose)
                times.append(time.perf_counter() - start)
        print(f"{name}: median {1000 * np.median(times):.2f} ms a frame")

    errors, bounds = Errors(), ErrorBounds.read()
    measure(errors, detector, given.samples)
    measure(errors, detector, sequence, speeds_only=True)
    range_m, reported = np.array(errors.sightings).T
    for alpha in (0.1, 0.01):
        for name in QUANTITIES:
            missed = np.array(errors.ratios[name]) > bounds.width(name, alpha)
            print(f"alpha {alpha}, {name}: {missed.mean():.1%} of {len(missed)} values are outside")
        near = range_m < bounds.seen_m(alpha)
        print(
            f"alpha {alpha}: {(1 - reported[near]).sum():.0f} of {near.sum()} objects"
            " in the seen range are unreported"
        )


if __name__ == "__main__":
    main()
