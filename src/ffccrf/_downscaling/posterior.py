"""Condition a prior on the cells' means, by preconditioned conjugate gradients."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import svd
from sklearn.exceptions import ConvergenceWarning

from ffccrf._downscaling.cells import Cells
from ffccrf._downscaling.preconditioner import inverse_factor
from ffccrf._downscaling.terms import LinearTerm, Prior, Term
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats, Indices

# The second is for small maps, which can afford to be the same in any units to many digits.
_TOLERANCE, _FINE_TOLERANCE, _SMALL_MAP = 1e-3, 1e-6, 20_000
_MAX_STEPS = 2000


class Posterior:
    """Solves with ``C = A K Aᵀ``, where K is the prior's covariance plus 1 for the common level.

    `draws` of the cells' means from the prior's kernels, and `neighbors`, serve the preconditioner,
    and so change only the number of steps.
    """

    def __init__(
        self, prior: Prior, cells: Cells, draws: NDArray[np.float32], neighbors: Indices
    ) -> None:
        self.prior = prior
        self._tolerance = _FINE_TOLERANCE if len(cells.codes) <= _SMALL_MAP else _TOLERANCE
        self.noise = prior.nugget * cells.averages.power(2).sum(axis=1)
        self._factor = inverse_factor(draws, self.noise, neighbors)
        # The level and the slopes reach every cell, so Woodbury's identity takes them exactly.
        slopes = [
            variance**0.5 * term.means
            for term, variance in prior.terms.items()
            if isinstance(term, LinearTerm)
        ]
        whitened = self._factor @ np.column_stack([np.ones(len(self.noise)), *slopes])
        self._basis, singular, _ = svd(whitened, full_matrices=False)
        self._removed = (1 - 1 / np.sqrt(1 + singular**2))[:, None]

    def solve(self, means: Floats, tolerance: float | None = None) -> Floats:
        """Return ``C⁻¹ means``, for one vector or several side by side."""
        residual = means.reshape(len(means), -1).copy()
        solution = np.zeros(residual.shape)
        direction, error = self._precondition(residual)
        goal = (tolerance or self._tolerance) ** 2 * error
        for _ in range(_MAX_STEPS):
            if (error <= goal).all():
                break
            image = self._product(direction)
            curvature = np.einsum("ij,ij->j", direction, image)
            length = np.divide(error, curvature, out=np.zeros(len(error)), where=error > goal)
            solution += length * direction
            residual -= length * image
            previous, (correction, error) = error, self._precondition(residual)
            direction = correction + error / np.maximum(previous, 1e-300) * direction
        else:
            warn_user(
                f"downscale's solver stopped short of its tolerance after {_MAX_STEPS} steps. The "
                "cells' values are kept, but the detail within them is less accurate. Look for "
                "cells that lie on top of each other, or for wild values in a covariate.",
                ConvergenceWarning,
            )
        return solution.reshape(means.shape)

    def parts(self, solution: Floats) -> dict[Term, Floats]:
        """Return each term's part of ``K Aᵀ solution``, without the level and the nugget."""
        terms = self.prior.terms.items()
        return {term: term.on_rows(variance * term.weights(solution)) for term, variance in terms}

    def precisions(self) -> Floats:
        """Estimate the diagonal of C⁻¹."""
        return self._factor.power(2).sum(axis=0)

    def _product(self, vectors: Floats) -> Floats:
        total = self.noise[:, None] * vectors + vectors.sum(axis=0)
        for term, variance in self.prior.terms.items():
            total += variance * term.between_cells(vectors)
        return total

    def _precondition(self, residual: Floats) -> tuple[Floats, Floats]:
        """Return the preconditioned residual, and the residual's squared length in that metric."""
        white = self._without_slopes(self._factor @ residual)
        return self._factor.T @ self._without_slopes(white), np.square(white).sum(axis=0)

    def _without_slopes(self, white: Floats) -> Floats:
        return white - self._basis @ (self._removed * (self._basis.T @ white))
