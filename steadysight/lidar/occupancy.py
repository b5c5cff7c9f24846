"""Points to a binary volume. Scans are (3, N) here, since runtimes are fastest along rows."""

import math
from itertools import product

import torch
from torch import Tensor

from steadysight.lidar.grid import CELL_M, FLOOR_M, SLICE_M, SLICES, Grid
from steadysight.lidar.layers import with_gradient_of, written

Triple = tuple[float, float, float]
_RATIO = 2.5  # see `extremes`; float32 holds its powers for an even count of up to 160 slices


class Voxels:
    """A block of equal cells. Sizes are given as x, y, z; volumes are laid out (z, x, y)."""

    def __init__(self, corner_m: Triple, cell_m: Triple, counts: tuple[int, int, int]) -> None:
        self.corner_m, self.cell_m, self.counts = corner_m, cell_m, counts

    @classmethod
    def of(cls, grid: Grid) -> "Voxels":
        corner_m = (grid.x_min_m, grid.y_min_m, FLOOR_M)
        return cls(corner_m, (CELL_M, CELL_M, SLICE_M), (*grid.shape, SLICES))

    def read(self, columns: Tensor, position: Tensor) -> Tensor:
        """An (x, y) map's value under each position; the nearest edge's for one outside."""
        rows, width, _ = self.counts
        x, y = position[0].clamp(0, rows - 1).floor(), position[1].clamp(0, width - 1).floor()
        return columns.flatten().gather(0, (x * width + y).long().flatten()).reshape(x.shape)

    def centres_m(self, axis: int, like: Tensor) -> Tensor:
        steps = torch.arange(self.counts[axis], dtype=like.dtype, device=like.device)
        return self.corner_m[axis] + (steps + 0.5) * self.cell_m[axis]

    def position(self, xyz: Tensor) -> Tensor:
        """(3, N) metres to cells."""
        per_m = xyz.new_tensor([1 / size for size in self.cell_m])
        return (xyz - xyz.new_tensor(self.corner_m)[:, None]) * per_m[:, None]

    def index(self, position: Tensor, axes: tuple[int, int, int] = (2, 0, 1)) -> Tensor:
        """(N,) places in the flattened volume. Cell 0 is given up to take all that is outside."""
        cell = position.floor()
        last = position.new_tensor(self.counts)[:, None] - 1
        strays = position.new_ones(1, 3) @ (cell * (cell - last)).relu()
        inside = (1 - strays[0]).relu()
        cells = cell.unbind(0)
        outer, middle, inner = (cells[axis] for axis in axes)
        rows, columns = (self.counts[axis] for axis in axes[1:])
        if math.prod(self.counts) <= 2**24:  # as far as float32 counts exactly
            return (((outer * rows + middle) * columns + inner) * inside).long()
        plane = ((middle * columns + inner) * inside).long()
        return (outer * inside).long() * (rows * columns) + plane

    def fill(self, index: Tensor) -> Tensor:
        return self._marked(index).reshape(self.counts[2], self.counts[0], self.counts[1])

    def _marked(self, index: Tensor) -> Tensor:
        """Every writer to a cell writes the same value, so the order of points cannot matter."""
        marks = index.float().clamp(max=1)
        # Zeros made from the input, since constant ones would be stored in the exported file.
        return written((marks[:1] * 0).expand(math.prod(self.counts)), index, marks)

    def extremes(self, position: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(x, y) maps of the lowest and highest filled slice, and (N,) 1 for each point inside.

        The highest is -1 where none is filled. This stands in for a scatter with a reduction,
        which TensorRT lacks. Each slice weighs more than all before it together, so the logarithm
        of a column's sum names its last one.
        """
        rows, columns, slices = self.counts
        index = self.index(position, (0, 1, 2))  # a column's cells share the cache
        steps = torch.arange(slices, dtype=torch.float32, device=index.device) - slices / 2
        weights = _RATIO ** torch.stack([-steps, steps], 1)
        sums = (self._marked(index).reshape(-1, slices) @ weights).T
        powers = (sums.clamp(min=1e-37).log() / math.log(_RATIO) + 0.2).floor()
        lowest = (slices / 2 - powers[0]).clamp(max=slices).reshape(rows, columns)
        highest = (slices / 2 + powers[1]).clamp(min=-1).reshape(rows, columns)
        return lowest, highest, index.float().clamp(max=1)

    def occupancy(self, xyz: Tensor) -> Tensor:
        """Binary in value; its gradient is that of spreading each point over eight cells."""
        hard = self.fill(self.index(self.position(xyz.detach())))
        return with_gradient_of(hard, self.spread(xyz)) if xyz.requires_grad else hard

    def spread(self, xyz: Tensor, weights: Tensor | float = 1.0) -> Tensor:
        """The smooth stand-in for occupancy."""
        position = self.position(xyz)[:, None]
        steps = xyz.new_tensor(list(product((-0.5, 0.5), repeat=3))).T[..., None]
        cells = (position.detach() + steps).floor()
        index = self.index(cells.flatten(1))
        x, y, z = (1 - (position - cells - 0.5).abs()).unbind(0)
        shares = (x * y * z * weights).flatten() * (index > 0)
        volume = xyz.new_zeros(math.prod(self.counts)).index_add(0, index, shares)
        return volume.tanh().reshape(self.counts[2], self.counts[0], self.counts[1])
