"""The detector's obstacle columns, gathered into things that can be tracked."""

import numpy as np

from steadysight.scene.arrays import Bools, Floats, Ints

_REACH_M = 0.9  # over a column's diagonal
_MAX_SIDE_M = 6.0  # of a thing that might move; a larger one is cut into fixed tiles
_TILE_M = 4.0
_ROW, _PASSES = 1 << 24, 3


def _keys(xy: Floats, cell_m: float) -> Ints:
    cells = np.floor(xy / cell_m).astype(np.int64)
    keys: Ints = cells[:, 0] * _ROW + cells[:, 1]
    return keys


def _components(xy: Floats) -> Ints:
    """Labels flow along touching cells for a few passes, which is enough for what is compact."""
    cells, cell_of = np.unique(_keys(xy, _REACH_M), return_inverse=True)
    wanted = cells + np.array(
        [[-_ROW - 1], [-_ROW], [1 - _ROW], [-1], [0], [1], [_ROW - 1], [_ROW], [_ROW + 1]]
    )
    found = np.searchsorted(cells[:-1], wanted)
    labels = np.arange(len(cells))
    around = np.where(cells[found] == wanted, found, labels)
    for _ in range(_PASSES):
        labels = labels[around].min(0)
        labels = labels[labels[labels]]
    return labels[cell_of]


def _extents(ends: Floats, labels: Ints) -> tuple[Floats, Ints]:
    """For each label, the largest of its rows of `ends`; and the first of those rows."""
    order = np.argsort(labels, kind="stable")
    ranked = labels[order]
    starts = np.flatnonzero(np.concatenate([[True], ranked[1:] != ranked[:-1]]))
    return np.maximum.reduceat(ends[order], starts), order[starts]


def clustered(columns: Floats, world_xy: Floats) -> tuple[Floats, Bools]:
    """(M, 7) boxes along the axes of the columns' frame, and which are tiles of something large."""
    if not len(columns):
        return np.zeros((0, 7)), np.zeros(0, bool)
    half_m = columns[:, 3:6] / 2
    ends, labels = (
        np.hstack([columns[:, :3] + half_m, half_m - columns[:, :3]]),
        _components(columns[:, :2]),
    )
    extents, first = _extents(ends, labels)
    is_large = np.zeros(len(columns), bool)
    is_large[labels[first]] = (extents[:, :2] + extents[:, 3:5]).max(1) > _MAX_SIDE_M
    large = is_large[labels]
    tiles = _keys(world_xy, _TILE_M) * large
    extents, first = _extents(ends, tiles * 4096 + labels)  # there are under 4,096 columns
    high, low = extents[:, :3], -extents[:, 3:]
    return np.hstack([(high + low) / 2, high - low, np.zeros((len(high), 1))]), large[first]
