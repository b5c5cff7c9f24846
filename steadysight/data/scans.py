"""Reading a scan, by the ending of its name."""

import re
from collections import Counter
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from steadysight.data.arrays import read_npy, read_table
from steadysight.data.cloud import Cloud, check_scale
from steadysight.data.pcd import read_pcd
from steadysight.data.ply import read_ply
from steadysight.data.raw_floats import read_raw_floats
from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError
from steadysight.scene.rig import Rig

_READERS: dict[str, Callable[[Path], Cloud]] = {
    ".pcd": read_pcd,
    ".ply": read_ply,
    ".npy": read_npy,
    ".feather": lambda path: Cloud.of(read_table(path), path),
}
SCAN_SUFFIXES = (".bin", *_READERS)


def read_cloud(path: Path, floats_per_point: int | None = None) -> Cloud:
    if (suffix := path.suffix.lower()) not in SCAN_SUFFIXES:
        raise InputError(f"{path}: not a scan; those end in {', '.join(SCAN_SUFFIXES)}")
    return read_raw_floats(path, floats_per_point) if suffix == ".bin" else _READERS[suffix](path)


def read_scan(path: str | PathLike[str], rig: Rig | None = None) -> Floats:
    """(N, 4) float32 x, y, z and intensity, in the file's own frame and unit."""
    rig = rig or Rig()
    return checked_points(read_cloud(Path(path), rig.floats_per_point), rig, path)


def checked_points(cloud: Cloud, rig: Rig, source: object) -> Floats:
    check_scale(cloud.points, rig.metres_per_unit, rig.points_from_sensor[:3, 3], source)
    return cloud.points


def scans_by_name(paths: list[Path]) -> dict[str, Path]:
    """Without their endings, unless two would then share a name."""
    paths = [p for p in paths if p.suffix.lower() in SCAN_SUFFIXES and p.name[0] != "."]
    paths.sort(
        key=lambda p: re.sub(r"(?<![\d.])\d+", lambda n: n[0].zfill(24), p.name)
    )  # 9, then 10
    stems = [p.stem[:-4] if p.name.lower().endswith(".pcd.bin") else p.stem for p in paths]
    counts = Counter(stems)
    return {s if counts[s] == 1 else p.name: p for s, p in zip(stems, paths, strict=True)}
