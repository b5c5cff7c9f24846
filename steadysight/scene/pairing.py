"""Pairing two sets of things."""

import numpy as np

from steadysight.scene.arrays import Floats, Ints


def best_pairs(costs: Floats) -> tuple[Ints, Ints]:
    """Rows and columns, the cheapest pair first, each used once. Infinity forbids a pair."""
    rows, columns = np.nonzero(costs < np.inf)
    order = np.argsort(costs[rows, columns], kind="stable")
    chosen: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in chosen and column not in taken:
            chosen[row] = column
            taken.add(column)
    return np.array(list(chosen), int), np.array(list(chosen.values()), int)
