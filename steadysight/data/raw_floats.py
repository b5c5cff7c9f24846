"""Scans with no header: KITTI's .bin, of 4 float32 to a point, and nuScenes' .pcd.bin, of 5."""

from pathlib import Path

import numpy as np

from steadysight.data.cloud import Cloud
from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError
from steadysight.scene.frame import check_point_count

_MARKS = {
    b"# .PCD": ".pcd",
    b"VERSION": ".pcd",
    b"ply\n": ".ply",
    b"ply\r": ".ply",
    b"\x93NUMPY": ".npy",
    b"ARROW1": ".feather",
}
_WIDTHS = range(3, 11)
_SAMPLE, _MIN_SAMPLE = 2520 * 4, 200  # floats; the first holds whole points of every width


def read_raw_floats(path: Path, width: int | None) -> Cloud:
    is_nuscenes = path.name.lower().endswith(".pcd.bin")
    expected = width or (5 if is_nuscenes else 4)
    count, extra = divmod(path.stat().st_size, 4 * expected)
    check_point_count(count, path)
    floats = np.fromfile(path, "<f4")
    start = floats[:4].tobytes().removeprefix(b"\xef\xbb\xbf")
    for mark, suffix in _MARKS.items():
        if start.startswith(mark):
            raise InputError(
                f"{path}: a {suffix[1:].upper()} file under another name; rename it to {suffix}"
            )
    some = floats[len(floats) // 2 // _SAMPLE * _SAMPLE :][:_SAMPLE]
    if width is None and (likely := _likely_width(some, expected)) != expected:
        raise InputError(
            f"{path}: it seems to hold {likely} floats to a point, not {expected}; name it "
            ".bin for 4 or .pcd.bin for 5, or give floats_per_point in a rig file"
        )
    if extra:
        raise InputError(
            f"{path}: cut in the middle of a point ({extra} bytes after {count} whole points)"
        )
    rows = floats.reshape(-1, expected)
    sizes = np.abs(rows[:: max(count // 1000, 1), :3])
    # Bytes of anything else, read as floats, have exponents that no sensor gives.
    if (
        count > 20
        and (((sizes > 1e12) & np.isfinite(sizes)) | ((sizes < 1e-18) & (sizes > 0))).mean() > 0.2
    ):
        raise InputError(f"{path}: not little-endian float32; save float64 or text as .npy or .pcd")
    return Cloud.of_rows(rows, path, ("ring",) * (is_nuscenes and expected == 5))


def _likely_width(floats: Floats, expected: int) -> int:
    """At the right width the columns differ in kind. At a wrong one each is the same mixture."""
    if len(floats) < _MIN_SAMPLE:
        return expected
    with np.errstate(invalid="ignore"):
        sizes = np.log1p(np.abs(np.nan_to_num(floats)).clip(max=1e6))
    contrast = {
        width: sizes[: len(sizes) // width * width].reshape(-1, width).mean(0).var()
        for width in _WIDTHS
    }
    best, chance = max(contrast.values()), sizes.var() * (0.03 + 30 / len(sizes))
    if best <= 1.5 * contrast[expected] + chance:
        return expected
    return min(width for width in _WIDTHS if contrast[width] > 0.9 * best)
