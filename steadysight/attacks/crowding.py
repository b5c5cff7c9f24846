"""Choosing which points the refiners see.

They take a fixed number of the points round a box, by a hash of each point's place. Any move draws
a new sample, which blunts plain descent; but a nudge of a centimetre also sets the hash at will,
for an attacker who knows the seed that keys it.
"""

import torch
from torch import Tensor

from steadysight.lidar.neighbourhoods import rank_points

MAX_NUDGE_M = 0.016  # half of the hash's period, in the direction where it changes fastest
FASTEST = (0.566, 0.750, 0.339)
_TRIES = 33


def nudges(xyz: Tensor, directions: Tensor, wanted: Tensor, reach_m: float, key: Tensor) -> Tensor:
    """(N, 3) moves that put the `wanted` points first in the draw and the others last."""
    moves = torch.linspace(-reach_m, reach_m, _TRIES)[:, None, None] * directions.expand_as(xyz)
    places = (xyz.detach() + moves).flatten(0, 1).T
    ranks = rank_points(places, torch.ones(places.shape[1]), key).reshape(_TRIES, -1)
    best = torch.where(wanted, ranks, -ranks).argmin(0)
    return moves[best, torch.arange(len(xyz))]
