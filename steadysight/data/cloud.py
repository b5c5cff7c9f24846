"""A scan as a file or a message holds it: named columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadysight.scene.arrays import Floats, Ints
from steadysight.scene.errors import InputError

_INTENSITIES = ("intensity", "scalar_intensity", "reflectivity", "reflectance", "remission", "i")
_BEAMS = ("ring", "laser_number", "channel", "laser_id", "line")
_MAX_MEDIAN_M = 300.0


@dataclass(frozen=True, eq=False)
class Cloud:
    points: Floats  # (N, 4) float32; intensity is 0 where the source has none
    fields: tuple[str, ...]
    beams: Ints | None = None  # (N,) the laser that made each point

    @classmethod
    def of(cls, columns: Mapping[str, NDArray[Any]], source: object) -> "Cloud":
        named = {name.lower(): column for name, column in columns.items()}
        if missing := [axis for axis in "xyz" if axis not in named]:
            raise InputError(f"{source}: no field {missing[0]} (it has: {' '.join(columns)})")
        points = np.zeros((named["x"].size, 4), np.float32)
        wanted = [*"xyz", *[name for name in _INTENSITIES if name in named][:1]]
        with np.errstate(over="ignore", invalid="ignore"):
            for index, name in enumerate(wanted):
                if named[name].dtype.kind not in "fiu":
                    raise InputError(f"{source}: the field {name} does not hold numbers")
                points[:, index] = named[name].reshape(-1)
        # Some drivers write a ray that brought nothing back as a point at the sensor.
        rows = np.flatnonzero(points[:, 0] == 0)
        points[rows[~points[rows, 1:3].any(1)], :3] = np.nan
        beams = next((named[name].reshape(-1) for name in _BEAMS if name in named), None)
        return cls(points, tuple(columns), beams)

    @classmethod
    def of_records(cls, records: NDArray[Any], source: object) -> "Cloud":
        return cls.of({name: records[name] for name in records.dtype.names or ()}, source)

    @classmethod
    def of_rows(cls, rows: NDArray[Any], source: object, more: tuple[str, ...] = ()) -> "Cloud":
        """(N, 3+). `more` names the columns after intensity."""
        names = ("x", "y", "z", "intensity", *more)
        names += tuple(f"column_{index}" for index in range(len(names), rows.shape[1]))
        return cls.of(dict(zip(names, rows.T, strict=False)), source)


def check_count(found: int, declared: int, source: object) -> None:
    if found != declared:
        cause = "it is cut short" if found < declared else "the header is wrong"
        raise InputError(
            f"{source}: its header says {declared:,} points and it holds {found:,}; {cause}"
        )


def check_scale(points: Floats, metres_per_unit: float, sensor_m: Floats, source: object) -> None:
    some = points[:: max(len(points) // 1000, 1) | 1, :3].astype(float) * metres_per_unit
    range_m = np.linalg.norm(some[np.isfinite(some).all(1)] - sensor_m, axis=1)
    if len(range_m) and (median_m := np.median(range_m)) > _MAX_MEDIAN_M:
        raise InputError(
            f"{source}: half its points are over {median_m:,.0f} m from the sensor. If they are "
            "millimetres or centimetres, give metres_per_unit in a rig file; "
            "a map's frame cannot be used"
        )
