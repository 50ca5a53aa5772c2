"""The grid as a back end for the models, and as an operator for users."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array

from ffccrf._filters.grid.filter import GridEvaluator, GridFilter
from ffccrf._filters.grid.stencil import MAX_DIMENSIONS, MAX_TOL, MIN_TOL
from ffccrf._filters.interface import Backend, Evaluator, Filter, PointCloud, SpreadError
from ffccrf._filters.lattice import LatticeBackend
from ffccrf._filters.operator import SymmetricOperator, as_cloud
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats

T = TypeVar("T")

_LATTICE = LatticeBackend()


@dataclass(frozen=True)
class GridBackend(Backend):
    """The grid wherever it fits, and the lattice elsewhere and where its error does not matter."""

    # The only limits are those of the lattice.
    title = _LATTICE.title
    max_dimensions = _LATTICE.max_dimensions
    accurate_dimensions = _LATTICE.accurate_dimensions

    tol: float = 1e-3

    def filter(self, points: PointCloud) -> Filter:
        return _grid_or_lattice(
            points, lambda: _FieldGrid(points, self.tol), lambda: _LATTICE.filter(points)
        )

    def evaluator(self, points: PointCloud, values: Floats) -> Evaluator:
        def grid() -> Evaluator:
            return GridEvaluator(points, values, self.tol)

        return _grid_or_lattice(points, grid, lambda: _LATTICE.evaluator(points, values))

    def for_search(self, n_dimensions: int) -> Backend:
        return _LATTICE

    def coarse_basis(self, points: PointCloud, max_size: int) -> csr_array | None:
        return _LATTICE.coarse_basis(points, max_size)


def _grid_or_lattice(points: PointCloud, grid: Callable[[], T], lattice: Callable[[], T]) -> T:
    if len(points.columns) > MAX_DIMENSIONS:
        return lattice()
    try:
        return grid()
    except SpreadError as error:
        refusal = str(error)
    # A search may choose such a kernel, or new rows may lie so, and neither should end in an error.
    made = lattice()
    warn_user(f"backend='grid' leaves a kernel to the less accurate lattice. {refusal}")
    return made


class _FieldGrid(GridFilter):
    """A grid that a solver's coarse level can afford.

    Its own products with a basis would cost more than the steps that they save. So they are the
    lattice's, with the diagonal that gives them the grid's row sums. Those are what matters: with
    them, the field's matrix stays definite and keeps its softest mode.
    """

    def __init__(self, cloud: PointCloud, tol: float) -> None:
        super().__init__(cloud, tol)
        self._cloud = cloud

    def spread(self, basis: csr_array) -> csr_array:
        lattice, lacking = self._stand_in(basis)
        return csr_array(lattice.spread(basis) + lacking)

    def project(self, basis: csr_array) -> csr_array:
        lattice, lacking = self._stand_in(basis)
        return csr_array(lattice.project(basis) + basis.T @ lacking)

    def _stand_in(self, basis: csr_array) -> tuple[Filter, csr_array]:
        """Return the lattice, and what to add to its product with the basis."""
        lattice, total = _LATTICE.filter(self._cloud), basis @ np.ones(basis.shape[1])
        lacking = self @ total - lattice @ total
        diagonal = np.divide(lacking, total, out=np.zeros(len(total)), where=total != 0)
        return lattice, diags_array(diagonal) @ basis


class RegularGrid(SymmetricOperator):
    """Gaussian sums to a chosen accuracy, over a cloud of points in up to three dimensions.

    ``K @ values`` approximates ``Σ_j exp(−½‖p_i − p_j‖²) values[j]`` for values of shape
    (n_points,) or (n_points, n_channels). float32 values give float32 sums, and all others
    float64. The matrix is symmetric, non-negative and positive semi-definite, and is a
    :class:`scipy.sparse.linalg.LinearOperator`. One grid may serve several threads at once.

    Parameters
    ----------
    points : array-like of shape (n_points, n_dimensions)
        Finite coordinates in units of the bandwidth. Only the parts of space that hold a point
        are stored. A cloud that is too scattered even so raises a ValueError with its size.
    tol : float, default=1e-3
        The most by which an entry of the matrix may differ from the Gaussian's, from 1e-9 to 0.1.
        The relative L2 error of the sums is smaller too, unless the values all but cancel.

    Attributes
    ----------
    n_nodes : int
        The number of grid nodes. A product takes time and up to 24 bytes of memory for each.
        It is 0 for points so scattered that the same matrix is kept as a list of pairs instead.

    Examples
    --------
    >>> import numpy as np
    >>> from ffccrf import RegularGrid
    >>> points = np.linspace(0, 20, 201)[:, None]
    >>> sums = RegularGrid(points, tol=1e-6) @ np.ones(201)
    >>> print(f"{sums[100]:.3f}")  # 10 √(2π)
    25.066
    """

    def __init__(self, points: ArrayLike | PointCloud, tol: float = 1e-3) -> None:
        # To six digits, so that a float32 at either end of the range is within it.
        if not isinstance(tol, Real) or not MIN_TOL <= float(f"{float(tol):.6g}") <= MAX_TOL:
            raise ValueError(f"tol must be a number from {MIN_TOL:g} to {MAX_TOL:g}, not {tol!r}.")
        grid = GridFilter(as_cloud(points), float(tol))
        super().__init__(grid)
        self.n_nodes = grid.n_nodes
