"""NumPy's .npy, and Arrow's .feather and .parquet."""

from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadysight.data.cloud import Cloud
from steadysight.scene.errors import InputError
from steadysight.scene.frame import check_point_count

_MAX_COLUMNS = 64


def read_npy(path: Path) -> Cloud:
    """(N, 3+), an organised (H, W, 3+), or records with x, y and z."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(f"{path}: it is cut short, or no array of numbers ({error})") from None
    if array.dtype.names:
        check_point_count(array.size, path)
        return Cloud.of_records(array, path)
    if array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= _MAX_COLUMNS:
        raise InputError(
            f"{path}: expected a row for each point, (N, 3) or wider, not {array.shape}"
        )
    check_point_count(array.size // array.shape[-1], path)
    return Cloud.of_rows(array.reshape(-1, array.shape[-1]), path)


def read_table(path: Path, *needed: str) -> dict[str, NDArray[Any]]:
    import pyarrow
    import pyarrow.dataset

    try:
        source = pyarrow.dataset.dataset(path, format=path.suffix[1:].lower())
        check_point_count(source.count_rows(), path)
        table = source.to_table()
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (pyarrow.ArrowException, OSError) as error:
        cause = str(error).splitlines()[0].rpartition(": ")[2]
        raise InputError(f"{path}: it is cut short, or of another format ({cause})") from None
    if missing := [name for name in needed if name not in table.column_names]:
        raise InputError(f"{path}: it has no column {missing[0]}")
    return {name: table[name].to_numpy() for name in table.column_names}
