"""From the folders that a recipe names to frames for fitting and frames for calibrating."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from steadysight.data.argoverse2 import find_logs
from steadysight.data.datasets import open_dataset
from steadysight.data.nuscenes import find_versions
from steadysight.data.sample import Sample
from steadysight.scene.errors import InputError

_HELD_OUT_SHARE = 0.1


def training_samples(source: str) -> list[Sample]:
    """FOLDER or FOLDER:SPLITS. A folder with splits gives `train`, never all of its frames."""
    folder, colon, split = source.rpartition(":")
    if colon and not Path(source).exists():
        return open_dataset(folder, split)
    roots = (Path(source), Path(source).resolve().parent)
    has_sets = (roots[0] / "ImageSets").is_dir() or (
        (roots[0] / "velodyne").is_dir() and (roots[1] / "ImageSets").is_dir()
    )
    if Path(source).is_dir() and not has_sets:
        if find_versions(roots[0]):
            raise InputError(f"{source}: name the scenes to learn from, as {source}:mini_train")
        has_sets = any(log.parent.name in ("val", "test") for log in find_logs(roots[0]))
    return open_dataset(source, "train" if has_sets else None)


def check_samples(samples: Sequence[Sample], classes: Sequence[str]) -> None:
    """Read every label now, and not an hour into the run."""
    names: Counter[str] = Counter()
    for sample in tqdm(samples, "reading labels", leave=False, disable=None):
        if sample.scan_path is None and sample.image_path is None:
            raise InputError(f"frame {sample.name} has neither a scan nor an image")
        names.update(sample.boxes().labels.tolist())
    found = {name.lower() for name in names}
    missing = [name for name in classes if name.lower() not in found]
    if len(missing) == len(classes):
        there = ", ".join(sorted(names)) or "no objects"
        raise InputError(
            f"no label is of a class to train ({', '.join(classes)}); "
            f"the labels have {there}: see --classes"
        )
    if missing:
        tqdm.write(f"warning: no label is of the class {', '.join(missing)}")


def split_by_drive(
    samples: Sequence[Sample], hold_out: Sequence[str] | None, seed: int
) -> tuple[list[Sample], list[Sample]]:
    """(frames to fit, frames held out). A name in `hold_out` may be part of a drive's name."""
    frames = Counter(sample.drive for sample in samples)
    held: set[str] = set()
    if hold_out is None:
        room = _HELD_OUT_SHARE * len(samples)
        for drive in np.random.default_rng(seed).permutation(sorted(frames)):
            if frames[drive] <= room:
                held.add(drive)
                room -= frames[drive]
    for name in hold_out or ():
        matches = {name} if name in frames else {drive for drive in frames if name in drive}
        if not matches:
            raise InputError(f"no training drive matches the held-out name {name!r}")
        held |= matches
    return [s for s in samples if s.drive not in held], [s for s in samples if s.drive in held]
