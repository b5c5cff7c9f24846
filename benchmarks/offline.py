"""Time and memory of the offline tools: the simulator, the corruptions and the attacks."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import options
from benchmarks.speed import command
from steadysight import Detector, open_dataset
from steadysight.corruptions.catalogue import CORRUPTIONS, corrupt


def median_ms(work, frames) -> float:
    times = []
    for frame in frames:
        started = time.perf_counter()
        work(frame)
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times))


def main() -> None:
    given, detector = options(__doc__), Detector()
    cropped = [sample for sample in given.samples if sample.image_path][:9]
    for name, samples in (("cropped", cropped), ("full", open_dataset(given.data / "kitti_full"))):
        frames = [sample.frame() for sample in samples]
        costs = {
            kind: median_ms(lambda f, kind=kind: corrupt(f, kind, 5), frames)
            for kind in CORRUPTIONS
        }
        slowest = max(costs, key=costs.get)
        print(
            f"{name}: a detection {median_ms(detector, frames):.0f} ms; "
            f"{slowest}, the slowest corruption, {costs[slowest]:.0f} ms"
        )

    source = (given.data / "kitti", "--split", given.split)
    for arguments in (
        ("simulate", "--frames", 100),
        ("simulate", "--frames", 40, "--into", *source),
        ("attack", "removal", *source, "--frames", 7),
        ("attack", "removal", *source, "--frames", 70),
        ("audit", *source, "--quick"),
    ):
        with TemporaryDirectory() as folder:
            name = " ".join(str(word) for word in arguments if word not in source)
            command(name, *arguments, "--out", Path(folder))


if __name__ == "__main__":
    main()
