"""Each public call and light command, on a usual input and on one ten times its size."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pypcd4
from PIL import Image

from benchmarks.common import options
from steadysight import (
    Detector,
    FlowEstimator,
    Forecaster,
    SignReader,
    Tracker,
    open_dataset,
    read_scan,
)
from steadysight.safety.envelope import safe_accelerations
from steadysight.safety.error_bounds import ErrorBounds
from steadysight.safety.world import world_at_risk


def calls(data: Path, folder: Path, size: int) -> dict[str, Callable[[], object]]:
    frame, detector = open_dataset(data / "kitti_full")[1].frame(), Detector()
    points, result = np.tile(frame.points, (size, 1)), detector(frame)
    points.tofile(folder / "scan.bin")
    for name in ("ascii", "binary_compressed"):
        pypcd4.PointCloud.from_xyzi_points(points).save(
            folder / f"{name}.pcd", pypcd4.Encoding(name)
        )
    copies = np.outer(np.arange(size), [0, 90, 0, 0, 0, 0, 0])[:, None]
    crowd = {
        name: (getattr(result, name) + copies).reshape(-1, 7) for name in ("boxes", "obstacles")
    }
    crowd |= {
        name: np.concatenate([getattr(result, name)] * size)
        for name in ("labels", "scores", "box_std")
    }
    crowded, tracker, clock = replace(result, **crowd), Tracker(), iter(np.arange(99) / 10)
    tracks = [tracker.update(crowded, next(clock)) for _ in range(4)][-1]
    image = np.asarray(
        Image.fromarray(frame.image).resize((np.array([620, 190]) * size**0.5).astype(int))
    )
    for name in ("crops", "scans"):
        (folder / name).mkdir()
    for number in range(100 * size):
        Image.fromarray(frame.image[:48, number:][:, :48]).save(folder / f"crops/{number}.jpg")
    for number in range(4 * size):
        np.save(folder / f"scans/{number}.npy", frame.points)

    def command(*line: object) -> Callable[[], object]:
        words = [sys.executable, "-m", "steadysight", *map(str, line)]
        return partial(subprocess.run, words, check=True, capture_output=True, cwd=folder)

    bounds = ErrorBounds.read()
    return {
        "`read_scan`, .bin of 120,000 points": partial(read_scan, folder / "scan.bin"),
        "the same, compressed PCD": partial(read_scan, folder / "binary_compressed.pcd"),
        "the same, ASCII PCD": partial(read_scan, folder / "ascii.pcd"),
        "`Tracker.update`, one frame's things": lambda: tracker.update(crowded, next(clock)),
        "`world_at_risk` and `safe_accelerations` on them": lambda: safe_accelerations(
            world_at_risk(tracks, result.health, 0.1, bounds), 10
        ),
        "`Forecaster`, 10 histories": partial(
            Forecaster(), np.random.default_rng(0).random((10 * size, 20, 2)).cumsum(1)
        ),
        "`SignReader`, 100 crops": partial(SignReader(), [frame.image[:48, :48]] * 100 * size),
        "`FlowEstimator`, 620x190": partial(FlowEstimator(), image, image[::-1]),
        "`inspect`, that .bin": command("inspect", "scan.bin"),
        "`track`, 4 scans": command("track", "scans", "--out", "tracks", "--forecast"),
        "`detect --movie`, 4 scans": command(
            "detect", "scans", "--out", "found", "--movie", "a.mp4"
        ),
        "`signs`, 100 files": command("signs", "crops", "--json", "signs.json"),
    }


def main() -> None:
    given, rows = options(__doc__), {}
    for size in (1, 10):
        with TemporaryDirectory() as folder:
            for name, call in calls(given.data.resolve(), Path(folder), size).items():
                times = []
                while not times or (len(times) < 9 and sum(times) < 0.5):
                    start = time.perf_counter()
                    call()
                    times.append(time.perf_counter() - start)
                rows.setdefault(name, []).append(f"{1000 * np.median(times):,.1f}")
    for name, cells in rows.items():
        print("|", " | ".join([name, *cells]), "|")


if __name__ == "__main__":
    main()
