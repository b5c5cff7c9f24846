"""Array types shared by the package."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Pixels: TypeAlias = NDArray[np.uint8]
Names: TypeAlias = NDArray[np.str_]
# A NumPy array or a torch tensor. Functions that take one also take its module as `xp`, so that
# the evaluator and the graph share their geometry without the base install needing torch.
Array: TypeAlias = Any
