"""The vertices of PLY files. Open3D invents rows for a short file, and plyfile is under the GPL."""

from pathlib import Path

import numpy as np

from steadysight.data.cloud import Cloud, check_count
from steadysight.data.records import binary_records, header_lines, text_records
from steadysight.scene.errors import InputError
from steadysight.scene.frame import check_point_count

_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}


def read_ply(path: Path) -> Cloud:
    with path.open("rb") as file:
        header = [line.split() for line in header_lines(file, "end_header", path)]
        starts = [row for row, words in enumerate(header) if words[0] == "element"] + [len(header)]
        try:
            encoding = next(words[1] for words in header if words[0] == "format")
            _, element, declared = header[starts[0]]
            count = int(declared)
            properties = [w[1:] for w in header[starts[0] : starts[1]] if w[0] == "property"]
            kind = np.dtype([(name, _TYPES.get(size, size)) for size, name in properties])
            kind = kind.newbyteorder(_ORDERS[encoding])  # type: ignore[arg-type]
            usable = element == "vertex" and count >= 0 and not kind.hasobject and kind.itemsize
        except (StopIteration, ValueError, TypeError, KeyError, IndexError):
            usable = False
        if not usable:
            raise InputError(
                f"{path}: not a PLY header whose first element is vertices of plain numbers"
            )
        check_point_count(count, path)
        if encoding == "ascii":
            records = text_records(file, kind, count, path)
        else:
            records = binary_records(file, kind, count)
    check_count(len(records), count, path)
    return Cloud.of_records(records, path)
