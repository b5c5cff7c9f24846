"""Write a labelled KITTI data set: simulated streets, or recorded frames with things added.

examples:
  steadysight simulate --out streets --frames 200 --beams 32
  steadysight simulate --out more --into kitti --split train --objects 6
  steadysight simulate --out foggy --into kitti --split val --objects 0 --corruption fog
"""

import argparse
import csv
import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from steadysight import InputError, open_dataset
from steadysight.data.kitti_writer import kitti_files
from steadysight.scene.files import write_atomically, write_files

_MAX_FRAMES, _MAX_OBJECTS = 1_000_000, 50
_VAL_EVERY = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--frames", type=int, metavar="N", help="default: 100, or as many as --into has"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--corruption", metavar="KIND", help="such as fog, snow or night, on every frame"
    )
    parser.add_argument("--severity", type=int, default=3, help="from 1 to 5")
    lidar = parser.add_argument_group("simulated streets")
    lidar.add_argument("--beams", type=int, help="from 16 to 128 (default: 64)")
    lidar.add_argument(
        "--elevations",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="degrees (default: -24.33 2)",
    )
    lidar.add_argument("--pulse-gap", type=float, metavar="DEG", help="default: 0.18")
    real = parser.add_argument_group("recorded frames")
    real.add_argument("--into", type=Path, metavar="DATASET", help="a labelled data set")
    real.add_argument("--split", help="of --into; the new image set is named after it")
    real.add_argument(
        "--objects", type=int, default=6, metavar="N", help="to add to each frame (default: 6)"
    )


def run(options: argparse.Namespace) -> int:
    from steadysight.simulation.insertion import insert
    from steadysight.simulation.scenes import simulate
    from steadysight.simulation.sensors import Lidar

    asked = {
        "beams": options.beams,
        "elevations_deg": options.elevations,
        "pulse_gap_deg": options.pulse_gap,
    }
    settings = {name: value for name, value in asked.items() if value is not None}
    if (options.into and settings) or (options.split and not options.into):
        raise InputError("--split goes with --into, and the LiDAR's settings go without it")
    lidar = Lidar(**settings)
    samples = open_dataset(options.into, options.split) if options.into else []
    count = (len(samples) or 100) if options.frames is None else options.frames
    if not (
        1 <= count <= _MAX_FRAMES and 0 <= options.objects <= _MAX_OBJECTS and options.seed >= 0
    ):
        raise InputError(
            f"choose 1 to {_MAX_FRAMES:,} frames, 0 to {_MAX_OBJECTS} objects "
            "and a seed of 0 or more"
        )
    if any(
        (options.out / name).exists()
        for name in ("training", "velodyne", "ImageSets", "drives.tsv")
    ):
        raise InputError(f"{options.out} holds a data set already; choose another --out")

    def write(number: int) -> None:
        rng = np.random.default_rng([options.seed, number])
        if samples:
            sample = samples[number % len(samples)].facing_forward()
            frame, labels = sample.frame(), sample.labels()
            if options.objects:
                frame, labels = insert(frame, labels, options.objects, rng)
        else:
            frame, labels = simulate(rng, lidar)
        if options.corruption:
            from steadysight.corruptions.catalogue import corrupt  # it loads torch, which is slow

            frame = corrupt(frame, options.corruption, options.severity, int(rng.integers(2**31)))
        write_files(options.out / "training", kitti_files(f"{number:06}", frame, labels))

    workers = min(os.cpu_count() or 1, 4)
    with (
        ThreadPoolExecutor(workers) as pool,
        tqdm(total=count, unit="frame", leave=False, disable=None) as bar,
    ):
        for first in range(0, count, 8 * workers):  # in batches, so that an error stops it soon
            for _ in pool.map(write, range(first, min(first + 8 * workers, count))):
                bar.update()
    _write_index(options, count, [sample.drive for sample in samples])
    print(f"{count} frames written to {options.out}")
    return 0


def _write_index(options: argparse.Namespace, count: int, drives: list[str]) -> None:
    """Recorded frames keep their drive and their split, so that `val` cannot turn into `train`."""
    names = [f"{number:06}" for number in range(count)]
    if drives:
        table = io.StringIO()
        rows = [(name, drives[number % len(drives)]) for number, name in enumerate(names)]
        csv.writer(table, delimiter="\t").writerows([("id", "drive"), *rows])
        write_atomically(options.out / "drives.tsv", table.getvalue())
        sets = {Path(options.split or "all").name.replace(",", "_"): names}
    else:
        val = names[_VAL_EVERY - 1 :: _VAL_EVERY]
        sets = {"train": sorted(set(names) - set(val)), "val": val}
    for split, members in sets.items():
        write_atomically(
            options.out / "ImageSets" / f"{split}.txt", "".join(f"{name}\n" for name in members)
        )
