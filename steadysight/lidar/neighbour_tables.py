"""Sparse convolution in standard operators: a table of neighbours, a gather and a matrix product.

Volumes are (x, y, z). Row 0 of every list of features is all zeros, and stands for empty space.
"""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

Size = tuple[int, int, int]


class Sites(NamedTuple):
    """The filled voxels of a volume, as a list of fixed length."""

    rows: Tensor  # (x, y, z) each voxel's row, or 0
    places: Tensor  # (3, capacity + 1) each row's voxel
    used: Tensor  # (capacity + 1, 1) 1 for the rows that hold a voxel
    overflow: Tensor  # () 1 if some did not fit; they are the last along x


def sites_of(filled: Tensor, capacity: int) -> Sites:
    """`filled` is 0 or 1. Running totals number the voxels, since TensorRT has no `NonZero`."""
    length, width, height = (int(size) for size in filled.shape)
    in_column = filled @ _triangle(height, filled)
    columns = in_column[..., -1]
    in_line = columns @ _triangle(width, filled)
    lines = in_line[:, -1]
    # Not a matrix product: these totals are past the 10 bits that a GPU would give one.
    in_volume = (lines[:, None] * _triangle(length, filled)).sum(0)
    rows = in_column + (in_line - columns + (in_volume - lines)[:, None])[..., None]
    listed = filled * (capacity + 1 - rows).clamp(0, 1)
    rows = rows * listed

    x, y, z = (torch.arange(size, device=filled.device) for size in (length, width, height))
    # Made from the input, since constants of this size would be stored in the exported file.
    column = (x[:, None] * width + y) * height + lines[0] * 0
    cells = ((column[..., None] + z) * listed).flatten()
    cells = filled.new_zeros(capacity + 1).index_put((rows.flatten().long(),), cells)
    column = ((cells + 0.5) / height).floor()
    line = ((column + 0.5) / width).floor()
    number = torch.arange(capacity + 1, device=filled.device).float()
    return Sites(
        rows,
        torch.stack([line, column - line * width, cells - column * height]),
        ((number > 0) & (number <= in_volume[-1])).float()[:, None],
        (in_volume[-1] > capacity).float(),
    )


def _triangle(size: int, like: Tensor) -> Tensor:
    steps = torch.arange(size, device=like.device)
    return (steps[:, None] <= steps).float()


def neighbours(source: Sites, target: Sites, kernel: Size, stride: Size, padding: int) -> Tensor:
    """(target's rows, kernel's cells): the rows of `source` that a convolution reads."""
    rows = functional.pad(source.rows, (padding,) * 6) if padding else source.rows
    _, width, height = (int(size) for size in rows.shape)
    steps = [(x * width + y) * height + z for x, y, z in product(*map(range, kernel))]
    x, y, z = (place * step for place, step in zip(target.places.unbind(), stride, strict=True))
    corners = ((x * width + y) * height + z).long()
    cells = corners[:, None] + corners.new_tensor(steps)
    return rows.flatten().gather(0, cells.flatten()).long().reshape(-1, len(steps))
