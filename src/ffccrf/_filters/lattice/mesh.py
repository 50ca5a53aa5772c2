"""The lattice's vertices as unknowns: a mesh on which to solve, where the filter would blur."""

import numpy as np
from numpy.typing import NDArray

from ffccrf._filters.lattice import _passes
from ffccrf._filters.lattice.filter import LatticeFilter
from ffccrf._support.types import Floats


class LatticeMesh(LatticeFilter):
    """The barycentric weights S, of shape (n_points, n_vertices), and which vertices adjoin."""

    def splat(self, values: Floats) -> Floats:
        """Return ``S.T @ values`` for a vector."""
        return _passes.splat_values(self._plan, np.ascontiguousarray(values, np.float64))[1:, 0]

    def slice(self, values: Floats) -> Floats:
        """Return ``S @ values`` for a vector."""
        out = np.empty(self.n_points)
        _passes.slice_values(self._plan, np.append(0.0, values), out)
        return out

    def successors(self) -> NDArray[np.uint32]:
        """Return each vertex's neighbour along each axis, numbered from 1, or 0 if it has none."""
        return self._plan.successors()[1:]
