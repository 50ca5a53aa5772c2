"""The lattice as a back end for the models, and as an operator for users."""

from dataclasses import dataclass, replace

from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ffccrf._filters.interface import Backend, Evaluator, Filter, PointCloud, SpreadError
from ffccrf._filters.lattice import _build
from ffccrf._filters.lattice.evaluator import LatticeEvaluator
from ffccrf._filters.lattice.filter import LatticeFilter
from ffccrf._filters.operator import SymmetricOperator, as_cloud
from ffccrf._support.array_memory import reuses_memory
from ffccrf._support.types import Floats

_COARSENING_TRIES = 6


@dataclass(frozen=True)
class LatticeBackend(Backend):
    title = "the lattice"
    max_dimensions = _build.DIMENSION_LIMIT
    accurate_dimensions = 7

    # A filter's lattice is centred on its points, which lets them lie far from the origin.
    centred: bool = True

    def filter(self, points: PointCloud) -> Filter:
        return LatticeFilter(points, self.centred)

    def anchored(self) -> Backend:
        return replace(self, centred=False)

    def evaluator(self, points: PointCloud, values: Floats) -> Evaluator:
        return LatticeEvaluator(points, values)

    def coarse_basis(self, points: PointCloud, max_size: int) -> csr_array | None:
        """Return the hat functions of the finest lattice that has few enough vertices."""
        if len(points.columns) > self.max_dimensions:
            return None
        widening = 1.0
        for _ in range(_COARSENING_TRIES):
            scales = tuple(scale / widening for scale in points.scales)
            try:
                lattice = LatticeFilter(replace(points, scales=scales))
            except SpreadError:
                return None  # points that only another back end takes
            if lattice.n_vertices <= max_size:
                return lattice.interpolation()
            widening *= 1.1 * (lattice.n_vertices / max_size) ** (1 / min(len(scales), 2))
        return None  # more groups or clusters than vertices


class PermutohedralLattice(SymmetricOperator):
    """Gaussian sums over a cloud of points, in time linear in their number.

    ``K @ values`` approximates ``Σ_j exp(−½‖p_i − p_j‖²) values[j]`` for values of shape
    (n_points,) or (n_points, n_channels). float32 values give float32 sums, and all others
    float64. The matrix is symmetric and non-negative, and is a
    :class:`scipy.sparse.linalg.LinearOperator`. One lattice may serve several threads at once.

    Parameters
    ----------
    points : array-like of shape (n_points, n_dimensions)
        Finite coordinates in units of the bandwidth, in at most 16 dimensions.

    Attributes
    ----------
    n_vertices : int
        The number of lattice vertices next to a point. The blur's time grows with it.

    Examples
    --------
    >>> import numpy as np
    >>> from ffccrf import PermutohedralLattice
    >>> points = np.linspace(0, 20, 201)[:, None]
    >>> sums = PermutohedralLattice(points) @ np.ones(201)
    >>> round(sums[100])  # 10 √(2π)
    25
    """

    @reuses_memory
    def __init__(self, points: ArrayLike | PointCloud) -> None:
        lattice = LatticeFilter(as_cloud(points))
        super().__init__(lattice)
        self.n_vertices = lattice.n_vertices
