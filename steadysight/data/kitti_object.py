"""The KITTI object layout: training/{velodyne,image_2,calib,label_2} and ImageSets."""

from functools import partial
from pathlib import Path

from steadysight.data.images import IMAGE_SUFFIXES
from steadysight.data.kitti_labels import read_labels
from steadysight.data.sample import Sample, files_by_stem
from steadysight.scene.errors import InputError
from steadysight.scene.files import read_rows


def object_samples(root: Path, split: str | None) -> list[Sample]:
    """`root` holds `training`, or is such a folder itself."""
    part = "testing" if split in ("test", "testing") and (root / "testing").is_dir() else "training"
    folder = root / part if (root / part).is_dir() else root
    if folder == root and not (root / "ImageSets").is_dir():
        root = root.resolve().parent
    scans = files_by_stem(folder / "velodyne", ".bin")
    images = files_by_stem(folder / "image_2", *IMAGE_SUFFIXES)
    names = sorted(scans) if split in (None, part) else split_names(root, str(split))
    drives = read_drives(root)
    return [
        Sample(
            name,
            drives.get(name, name),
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
    drives = read_drives(root)
    return [
        Sample(n, drives.get(n, n), None, label_reader=partial(read_labels, folder / f"{n}.txt"))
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


def read_drives(root: Path) -> dict[str, str]:
    """Frame name to drive, from the optional drives.tsv."""
    path = root / "drives.tsv"
    rows = read_rows(path) if path.exists() else []
    if not rows:
        return {}
    header = [word.lower() for word in rows[0][1]]
    for where, words in rows:
        if len(words) != len(header) or not {"id", "drive"} <= set(header):
            raise InputError(f"{where}: expected a value in each column, with id and drive named")
    return {words[header.index("id")]: words[header.index("drive")] for _, words in rows[1:]}
