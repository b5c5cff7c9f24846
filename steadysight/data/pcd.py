"""PCL's PCD files."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadysight.data.cloud import Cloud, check_count
from steadysight.data.records import binary_records, header_lines, text_records
from steadysight.scene.errors import InputError
from steadysight.scene.frame import check_point_count

_MAX_LZF_RATIO = 90  # one back-reference of 3 bytes gives 264


def read_pcd(path: Path) -> Cloud:
    """pypcd4 reads the header and decompresses. It does not notice a short file, so we count."""
    from pypcd4 import MetaData, PointCloud

    with path.open("rb") as file:
        lines = header_lines(file, "DATA", path)
        try:
            header = MetaData.parse_header(lines)
            kind = header.build_dtype()
        except (ValueError, TypeError, KeyError, IndexError) as error:
            cause = " ".join(str(error).split()[:24])
            raise InputError(f"{path}: not a usable PCD header ({cause})") from None
        check_point_count(header.points, path)
        records: NDArray[Any]
        if header.data.value == "ascii":
            records = text_records(file, kind, header.points + 1, path)
        elif header.data.value == "binary" or not header.points:
            records = binary_records(file, kind, header.points)
        else:
            packed, whole = struct.unpack("<II", file.read(8).ljust(8, b"\xff"))
            if packed > path.stat().st_size - file.tell() or whole > _MAX_LZF_RATIO * packed:
                raise InputError(f"{path}: it is cut short, within its compressed points")
            check_count(whole // kind.itemsize, header.points, path)
            try:
                records = PointCloud.from_path(path).pc_data
            except (ValueError, TypeError, RuntimeError):
                raise InputError(f"{path}: its compressed points are damaged") from None
    check_count(len(records), header.points, path)
    names = [name for name in kind.names or () if name[0] != "#"]  # pypcd4's names for padding
    return Cloud.of({name: np.asarray(records[name]) for name in names}, path)
