"""Type aliases shared by the package."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Some rows of a table.
Selection = Indices | Mask | slice
# A column's name or position.
Column = str | int
# The rows that a fold trains on, and those that it holds out.
Fold = tuple[Indices, Indices]
# The coordinates that share one bandwidth: a column, or the three of a place on the sphere.
Axis = list[Floats]
Seed = int | np.random.RandomState | None
