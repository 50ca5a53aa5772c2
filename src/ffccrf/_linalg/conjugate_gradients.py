"""Jacobi's iteration and preconditioned conjugate gradients."""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from ffccrf._linalg import _vector_ops as ops
from ffccrf._linalg.operator import LinearMap, SplitOperator
from ffccrf._support.types import Floats, Indices

# After this many steps, an impatient solve stops once its pace over the last few steps says that
# it has far to go.
_PLAIN_STEPS, _PACE_STEPS, _FAR = 15, 5, 35


class Iteration:
    """An iterate of ``A x = rhs``, its residual r, and its error ``Σ r² / diagonal``.

    It overwrites `rhs` and `start`.
    """

    def __init__(self, matrix: SplitOperator, rhs: Floats, start: Floats, diagonal: Floats) -> None:
        self.matrix, self.x, self.residual, self.diagonal = matrix, start, rhs, diagonal
        self.n_steps = 0
        # Of each conjugate step: its length, and how much of the last direction it kept.
        self.coefficients: list[tuple[float, float]] = []
        self.direction = np.zeros(len(start))
        self.image = matrix.product(start)
        # A residual this small is the rounding of A x, and no step reduces it.
        self.rounding = 1e-30 * ops.dot(start, start) * matrix.stiffness.max()
        self.error = self._advance(1.0)

    def errors_by(self, groups: Indices) -> Floats:
        return np.bincount(groups, self.residual**2 / self.diagonal).astype(np.float64)

    def precondition(self, diagonal: Floats) -> None:
        self.diagonal = diagonal
        self.error = self._advance(0.0)

    def jacobi(self, goal: float, max_steps: int) -> None:
        while self.error > goal and self.n_steps < max_steps:
            self._turn(0.0)
            self.error = self._advance(1.0)

    def conjugate_gradients(
        self,
        goal: float,
        max_steps: int,
        correct: LinearMap | None = None,
        impatient: bool = False,
    ) -> None:
        """Step with `correct` added to the preconditioner. If `impatient`, stop when slow."""
        previous, errors = np.inf, []
        while self.error > goal and self.n_steps < max_steps:
            errors.append(self.error)
            if impatient and len(errors) > _PLAIN_STEPS:
                pace = min(self.error / errors[-1 - _PACE_STEPS], 1.0)
                if self.error * pace ** (_FAR / _PACE_STEPS) > goal:
                    return
            correction, product = None, self.error
            if correct is not None:
                correction = correct(self.residual)
                product += ops.dot(self.residual, correction)
            self._turn(product / previous, correction)
            curvature = ops.dot(self.direction, self.image)
            if curvature <= 0:
                return  # A is singular to rounding along this direction
            self.error = self._advance(product / curvature)
            self.coefficients.append((product / curvature, product / previous))
            previous = product

    def _turn(self, keep: float, correction: Floats | None = None) -> None:
        stiffness = self.matrix.stiffness
        ops.turn(
            self.direction, self.image, self.residual, self.diagonal, stiffness, correction, keep
        )
        self.matrix.add_coupling(self.direction, self.image)
        self.n_steps += 1

    def _advance(self, step: float) -> float:
        return ops.advance(self.x, self.residual, self.direction, self.image, self.diagonal, step)


def eigenvalue_range(
    matrix: SplitOperator, diagonal: Floats, correct: LinearMap | None, rng: np.random.Generator
) -> tuple[float, float]:
    """Estimate that of the preconditioned matrix, from conjugate gradients on noise."""
    noise = np.sqrt(diagonal) * rng.standard_normal(len(diagonal))
    iteration = Iteration(matrix, noise, np.zeros(len(noise)), diagonal)
    iteration.conjugate_gradients(1e-6 * iteration.error, 1000, correct)
    lengths, kept = np.array(iteration.coefficients).T
    main = 1 / lengths + np.append(0, kept[1:] / lengths[:-1])
    eigenvalues = eigvalsh_tridiagonal(main, np.sqrt(kept[1:]) / lengths[:-1])
    return float(eigenvalues[0]), float(eigenvalues[-1])
