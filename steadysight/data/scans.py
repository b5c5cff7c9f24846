"""KITTI's .bin scans: x, y, z and intensity as little-endian float32."""

from pathlib import Path

import numpy as np

from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError
from steadysight.scene.frame import check_point_count

POINT_BYTES = 16


def read_scan(path: Path) -> Floats:
    count, extra = divmod(path.stat().st_size, POINT_BYTES)
    check_point_count(count, path)
    if extra:
        raise InputError(
            f"{path}: cut in the middle of a point ({extra} bytes after {count} whole points)"
        )
    return np.fromfile(path, "<f4").reshape(-1, 4)
