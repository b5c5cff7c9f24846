"""The KITTI tracking layout: a folder of scans, and one label file, to a sequence."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from steadysight.data.images import IMAGE_SUFFIXES
from steadysight.data.kitti_labels import parse_objects
from steadysight.data.kitti_poses import Journey, time_of
from steadysight.data.kitti_sample import KittiSample
from steadysight.data.sample import Sample, files_by_stem
from steadysight.scene.errors import InputError
from steadysight.scene.files import parse_numbers, read_rows
from steadysight.scene.objects import Objects


class _SequenceLabels:
    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def rows_by_frame(self) -> dict[str, list[tuple[str, list[str]]]]:
        rows = defaultdict(list)
        for where, words in read_rows(self.path):
            if not words[0].isdecimal():
                raise InputError(f"{where}: expected a frame number, found {words[0]!r}")
            rows[words[0].lstrip("0")].append((where, words))
        return rows

    def read(self, frame: str) -> Objects:
        rows = self.rows_by_frame[frame.lstrip("0")]
        for where, words in rows:
            if len(words) not in (17, 18):
                raise InputError(f"{where}: expected 17 fields, found {len(words)}")
            if words[2].lower() == "person":
                words[2] = "Person_sitting"
        objects = parse_objects([(where, words[2:]) for where, words in rows])
        ids = np.array([parse_numbers(words[1:2], where)[0] for where, words in rows], int)
        return replace(objects, truncation=objects.truncation / 2, ids=ids)  # it is 0, 1 or 2 here


def tracking_samples(folder: Path, sequence: str | None) -> list[Sample]:
    sequences = sorted(path.name for path in (folder / "velodyne").iterdir() if path.is_dir())
    if sequence is not None and sequence not in sequences:
        raise InputError(f"{folder}: no sequence {sequence} (there: {', '.join(sequences)})")
    samples: list[Sample] = []
    for name in [sequence] if sequence else sequences:
        images = files_by_stem(folder / "image_02" / name, *IMAGE_SUFFIXES)
        labels = _SequenceLabels(folder / "label_02" / f"{name}.txt")
        calibration = folder / "calib" / f"{name}.txt"
        journey = Journey(folder / "oxts" / f"{name}.txt", calibration)
        samples += [
            KittiSample(
                f"{name}_{n}",
                name,
                scan,
                images.get(n),
                calibration,
                partial(labels.read, n),
                time_s=time_of(n),
                pose=partial(journey.pose, n),
            )
            for n, scan in files_by_stem(folder / "velodyne" / name, ".bin").items()
        ]
    return samples
