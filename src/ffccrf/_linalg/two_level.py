"""The second level of a preconditioner: an exact solve within the span of a basis P."""

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.sparse.linalg import splu

from ffccrf._support.types import Floats


class Coarse:
    """The matrix ``P (PᵀA P)⁻¹ Pᵀ``."""

    def __init__(self, basis: csr_array, matrix: csc_array) -> None:
        self._basis, self._restriction = basis, basis.T
        # With these options, LU is a Cholesky factorisation.
        symmetric = {"SymmetricMode": True}
        self._factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=symmetric)

    def __call__(self, residuals: Floats) -> Floats:
        return self._basis @ self._factors.solve(self._restriction @ residuals)

    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        """Return vectors that have this matrix as their covariance."""
        root = np.sqrt(np.abs(self._factors.U.diagonal()))[:, None]
        loads = self._factors.L @ (root * rng.standard_normal((len(root), n_draws)))
        return self._basis @ self._factors.solve(loads[self._factors.perm_r])
