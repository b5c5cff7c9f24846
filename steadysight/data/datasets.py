"""Recognising a data set's layout."""

from os import PathLike
from pathlib import Path

from steadysight.data.kitti_object import object_samples
from steadysight.data.kitti_raw import find_drives, raw_samples
from steadysight.data.kitti_tracking import tracking_samples
from steadysight.data.sample import Sample, files_by_stem
from steadysight.scene.errors import InputError


def open_dataset(path: str | PathLike[str], split: str | None = None) -> list[Sample]:
    """The frames of a KITTI object, tracking or raw folder, a folder of scans, or one scan.

    `split` names image sets, sequences or drives, with commas between them.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    splits = [None] if split is None else split.split(",")
    samples = {sample.name: sample for name in splits for sample in _samples(path, name)}
    if not samples:
        raise InputError(f"{path}: found no frames; expected a KITTI layout or .bin scans")
    return list(samples.values())


def _samples(path: Path, split: str | None) -> list[Sample]:
    folder = path / "training" if (path / "training").is_dir() else path
    if (folder / "velodyne").is_dir():
        if any(
            child.is_dir() and child.name.isdecimal() for child in (folder / "velodyne").iterdir()
        ):
            return tracking_samples(folder, split)
        return object_samples(path, split)
    if path.is_dir() and find_drives(path):
        return raw_samples(path, split)
    if split is not None:
        raise InputError(f"{path}: not a KITTI layout, so it has no split {split}")
    if path.is_file() and path.suffix.lower() != ".bin":
        raise InputError(f"{path}: not a .bin scan")
    scans = {path.stem: path} if path.is_file() else files_by_stem(path, ".bin")
    scan_folder = (path.parent if path.is_file() else path).resolve()
    if scan_folder.name == "velodyne":  # part of an object layout: bring its images along
        return [
            sample for sample in object_samples(scan_folder.parent, None) if sample.name in scans
        ]
    return [Sample(name, name, scan) for name, scan in scans.items()]
