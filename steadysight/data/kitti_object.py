"""The KITTI object layout: training/{velodyne,image_2,calib,label_2} and ImageSets."""

import csv
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

from steadysight.data.images import IMAGE_SUFFIXES
from steadysight.data.kitti_labels import read_labels
from steadysight.data.kitti_sample import KittiSample
from steadysight.data.sample import Sample, files_by_stem
from steadysight.scene.errors import InputError
from steadysight.scene.files import read_rows, read_text


def object_samples(root: Path, split: str | None) -> list[Sample]:
    """`root` holds `training`, or is such a folder itself."""
    part = "testing" if split in ("test", "testing") and (root / "testing").is_dir() else "training"
    folder = root / part if (root / part).is_dir() else root
    if folder == root and not (root / "ImageSets").is_dir():
        root = root.resolve().parent
    scans = files_by_stem(folder / "velodyne", ".bin")
    images = files_by_stem(folder / "image_2", *IMAGE_SUFFIXES)
    names = sorted(scans) if split in (None, part) else split_names(root, str(split))
    drive_of = drive_finder(root)
    return [
        KittiSample(
            name,
            drive_of(name),
            scans.get(name),
            images.get(name),
            folder / "calib" / f"{name}.txt",
            partial(read_labels, folder / "label_2" / f"{name}.txt"),
        )
        for name in names
    ]


def label_samples(folder: Path, split: str | None) -> list[Sample]:
    """A folder of label files alone; empty if `folder` is a whole data set."""
    if (folder / "training").is_dir() or (folder / "velodyne").is_dir():
        return []
    root, names = folder.resolve().parent.parent, list(files_by_stem(folder, ".txt"))
    if names and split:
        names = list(dict.fromkeys(n for part in split.split(",") for n in split_names(root, part)))
    drive_of = drive_finder(root)
    return [
        KittiSample(n, drive_of(n), None, label_reader=partial(read_labels, folder / f"{n}.txt"))
        for n in names
    ]


def split_names(root: Path, split: str) -> list[str]:
    splits = files_by_stem(root / "ImageSets", ".txt")
    if split not in splits:
        known = ", ".join(splits) or "none"
        raise InputError(f"{root}: no ImageSets/{split}.txt (splits there: {known})")
    rows = read_rows(splits[split])
    for where, words in rows:
        # Output files are named after frames, so a name must not lead out of its folder.
        if len(words) != 1 or Path(words[0]).name != words[0]:
            raise InputError(f"{where}: expected one frame name, found {' '.join(words)!r}")
    return list(dict.fromkeys(words[0] for _, words in rows))


def drive_finder(root: Path) -> Callable[[str], str]:
    """From a frame's name to its drive in the optional drives.tsv, or else to itself."""
    path, drives = root / "drives.tsv", {}
    table = csv.DictReader(
        io.StringIO(read_text(path).strip() if path.exists() else ""), delimiter="\t"
    )
    for row in table:
        cells = {key.strip().lower(): (value or "").strip() for key, value in row.items() if key}
        if any(cells.values()):
            if not (cells.get("id") and cells.get("drive")):
                raise InputError(
                    f"{path}:{table.line_num}: expected tab-separated id and drive columns"
                )
            drives[cells["id"].lstrip("0")] = cells["drive"]  # spreadsheets drop leading zeros
    return lambda name: drives.get(name.lstrip("0"), name)
