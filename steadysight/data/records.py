"""What PCD and PLY share: a text header, then rows of one fixed type."""

import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from steadysight.scene.errors import InputError

_MAX_HEADER_LINES = 1000


def header_lines(file: BinaryIO, last: str, path: Path) -> list[str]:
    """The lines that are not blank, up to the one that starts with the word `last`."""
    lines: list[str] = []
    for _ in range(_MAX_HEADER_LINES):
        if words := file.readline(4096).decode("utf-8-sig", "replace").split():
            lines.append(" ".join(words))
            if words[0] == last:
                return lines
    raise InputError(
        f"{path}: its header has no {last} line; it is cut short, or of another format"
    )


def binary_records(file: BinaryIO, kind: np.dtype[Any], count: int) -> NDArray[Any]:
    """As many of `count` as are there."""
    left = Path(file.name).stat().st_size - file.tell()
    return np.fromfile(file, kind, min(count, left // max(kind.itemsize, 1)))


def text_records(file: BinaryIO, kind: np.dtype[Any], most: int, path: Path) -> NDArray[Any]:
    """All are read as floats, since writers put "nan" and "1.0" in columns of whole numbers."""
    floats = np.dtype([(name, float) for name in kind.names or ()])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter(
                "ignore"
            )  # of blank lines, and of no rows, which the caller counts
            return np.loadtxt(file, floats, max_rows=most, ndmin=1)
    except ValueError as error:
        cause = str(error).partition("; use")[0]
        raise InputError(f"{path}: it is cut short or damaged ({cause})") from None
