"""A plain folder: scans, labels as `x y z l w h yaw class`, images by camera, and rig.json."""

import io
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from steadysight.data.images import IMAGE_SUFFIXES, encode_image
from steadysight.data.kitti_labels import canonical_name
from steadysight.data.kitti_object import drive_finder, split_names
from steadysight.data.rig_file import format_rig, read_rig
from steadysight.data.rig_sample import RigSample
from steadysight.data.sample import Sample, files_by_stem
from steadysight.data.scans import scans_by_name
from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError
from steadysight.scene.files import parse_numbers, read_rows
from steadysight.scene.objects import Boxes
from steadysight.scene.rig import Rig

SCAN_FOLDERS = ("points", "scans", "lidar")


def read_boxes(path: Path) -> Boxes:
    """A ninth field, if there is one, is a score."""
    rows = [(where, words) for where, words in read_rows(path) if words[0][0] != "#"]
    table = np.ones((len(rows), 8))
    for values, (where, words) in zip(table, rows, strict=True):
        if len(words) not in (8, 9):
            raise InputError(f"{where}: expected x y z l w h yaw class, found {len(words)} fields")
        values[: len(words) - 1] = parse_numbers(words[:7] + words[8:], where)
        if values[3:6].min() <= 0:
            raise InputError(f"{where}: a box's size must be over zero")
        if abs(values[6]) > 4 * np.pi:
            raise InputError(f"{where}: a yaw of {values[6]:g} looks like degrees; give radians")
    names = np.array([canonical_name(words[7]) for _, words in rows], np.str_)
    return Boxes(table[:, :7], names, table[:, 7])


def format_boxes(found: Boxes) -> str:
    rows = zip(found.boxes, found.labels, strict=True)
    return "".join(f"{' '.join(f'{value:.4f}' for value in box)} {name}\n" for box, name in rows)


def plain_samples(path: Path, split: str | None, rig: Rig | None) -> list[Sample]:
    """`path` is the folder, or one scan."""
    if path.is_file():
        root, scans = path.parent, scans_by_name([path])
    else:
        folder = next((path / name for name in SCAN_FOLDERS if (path / name).is_dir()), path)
        root, scans = path, scans_by_name(list(folder.iterdir()))
    if root.resolve().name in SCAN_FOLDERS and (root.resolve().parent / "rig.json").exists():
        root = root.resolve().parent
    if rig is None:
        rig = read_rig(root / "rig.json") if (root / "rig.json").exists() else Rig()
    names = list(scans) if split is None else split_names(root, split)
    if missing := [name for name in names if name not in scans]:
        raise InputError(f"{root}: the split {split} lists {missing[0]}, which has no scan")
    labels = root / "labels" if (root / "labels").is_dir() else root
    pictures = {
        name: files_by_stem(root / "images" / name, *IMAGE_SUFFIXES) for name in rig.cameras
    }
    if len(rig.cameras) == 1 and not any(pictures.values()):
        pictures = {name: files_by_stem(root / "images", *IMAGE_SUFFIXES) for name in rig.cameras}
    if len(scans) == 1:  # one frame, with each image beside it under its camera's name
        beside = files_by_stem(root, *IMAGE_SUFFIXES)
        pictures |= {c: dict.fromkeys(scans, beside[c]) for c in rig.cameras if c in beside}
    drive_of, times = drive_finder(root), _by_frame(root / "times.txt", 1)
    if times and (untimed := [name for name in names if name not in times]):
        raise InputError(f"{root / 'times.txt'}: it has no line for the frame {untimed[0]}")
    poses = cache(partial(_by_frame, root / "poses.txt", 12))

    def pose(name: str) -> Floats | None:
        return (
            np.vstack([np.reshape(poses()[name], (3, 4)), [0, 0, 0, 1]])
            if name in poses()
            else None
        )

    return [
        RigSample(
            name,
            drive_of(name),
            scans[name],
            sensors=rig,
            images={camera: found[name] for camera, found in pictures.items() if name in found},
            box_reader=partial(read_boxes, labels / f"{name}.txt"),
            time_s=times[name][0] if name in times else None,
            pose=partial(pose, name),
        )
        for name in names
    ]


def _by_frame(path: Path, count: int) -> dict[str, list[float]]:
    table = {}
    for where, (name, *words) in read_rows(path) if path.exists() else []:
        if len(words) != count or name in table:
            raise InputError(f"{where}: expected a frame's name, once, and {count} numbers")
        table[name] = parse_numbers(words, where)
    return table


def plain_files(sample: Sample, found: Boxes) -> dict[str, bytes]:
    """A frame in this layout, by path, with `found` as its labels."""
    scan, rig = io.BytesIO(), sample.rig()
    np.save(scan, sample.cloud().points)
    files = {
        "rig.json": format_rig(rig).encode(),
        f"points/{sample.name}.npy": scan.getvalue(),
        f"labels/{sample.name}.txt": ("# model-labelled\n" + format_boxes(found)).encode(),
    }
    for camera, image in sample.raw_images().items():
        files[f"images/{camera}/{sample.name}.png"] = encode_image(Image.fromarray(image), "PNG")
    return files
