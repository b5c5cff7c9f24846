"""Recognising a data set's layout."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from steadysight.data.argoverse2 import argoverse_samples, find_logs
from steadysight.data.kitti_object import object_samples
from steadysight.data.kitti_raw import find_drives, raw_samples
from steadysight.data.kitti_tracking import tracking_samples
from steadysight.data.nuscenes import find_versions, nuscenes_samples
from steadysight.data.plain_folder import plain_samples
from steadysight.data.recordings import Recording, is_recording
from steadysight.data.rig_sample import RigSample
from steadysight.data.sample import Sample
from steadysight.data.scans import SCAN_SUFFIXES, scans_by_name
from steadysight.scene.errors import InputError
from steadysight.scene.rig import Rig


def open_dataset(
    path: str | PathLike[str], split: str | None = None, rig: Rig | None = None
) -> list[Sample]:
    """The frames of a KITTI, nuScenes or Argoverse 2 folder, a plain folder, or one scan.

    `split` names image sets, sequences or drives, with commas between them. `rig` takes the place
    of the data set's own calibration.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if is_recording(path):
        raise InputError(
            f"{path}: a recording can only be streamed (see Recording); "
            "`steadysight detect --format dataset` makes a data set of it"
        )
    splits = [None] if split is None else split.split(",")
    samples = {sample.name: sample for name in splits for sample in _samples(path, name, rig)}
    if not samples:
        raise InputError(
            f"{path}: found no frames; expected a KITTI, nuScenes or Argoverse 2 layout, "
            f"a recording, or scans ({' '.join(SCAN_SUFFIXES)})"
        )
    return [sample if rig is None else _with_rig(sample, rig) for sample in samples.values()]


def open_frames(
    path: Path, split: str | None, rig: Rig | None, topics: Sequence[str]
) -> list[Sample] | Recording:
    if is_recording(path):
        if split is not None:
            raise InputError(f"{path}: a recording has no splits")
        return Recording(path, rig, topics)
    if topics:
        raise InputError(f"{path}: not a recording, so it has no topics")
    return open_dataset(path, split, rig)


def _samples(path: Path, split: str | None, rig: Rig | None) -> list[Sample]:
    folder = path / "training" if (path / "training").is_dir() else path
    if (folder / "velodyne").is_dir():
        if any(
            child.is_dir() and child.name.isdecimal() for child in (folder / "velodyne").iterdir()
        ):
            return tracking_samples(folder, split)
        return object_samples(path, split)
    if path.is_dir():
        for find, samples in (
            (find_drives, raw_samples),
            (find_versions, nuscenes_samples),
            (find_logs, argoverse_samples),
        ):
            if find(path):
                return samples(path, split)
    scan_folder = (path.parent if path.is_file() else path).resolve()
    if split is None and path.suffix in ("", ".bin", ".feather"):
        # Part of a layout: bring its images and calibration along.
        wanted = set(scans_by_name([path] if path.is_file() else list(path.iterdir())).values())
        whole = []
        if scan_folder.name == "velodyne":
            whole = object_samples(scan_folder.parent, None)
        elif scan_folder.match("sensors/lidar"):
            whole = argoverse_samples(scan_folder.parents[1], None)
        names = {each.name for each in wanted}
        if part := [s for s in whole if s.scan_path and s.scan_path.name in names]:
            return part
    return plain_samples(path, split, rig)


def _with_rig(sample: Sample, rig: Rig) -> Sample:
    if isinstance(sample, RigSample):
        return replace(
            sample, sensors=rig, images={n: i for n, i in sample.images.items() if n in rig.cameras}
        )
    if sample.scan_path is None:
        return sample
    images = dict(zip(rig.cameras, filter(None, [sample.image_path]), strict=False))
    return RigSample(
        sample.name,
        sample.drive,
        sample.scan_path,
        sensors=rig,
        images=images,
        box_reader=sample.boxes,
        time_s=sample.time_s,
        pose=sample.pose,
    )
