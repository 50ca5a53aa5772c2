"""The field's covariance ``(2A)⁻¹``: draws from it, and its diagonal."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ffccrf._gaussian.coarse import MIN_COARSE_ROWS, coarse_level, has_coarse_space
from ffccrf._gaussian.field import ROUNDING_MARGIN, Field
from ffccrf._linalg.chebyshev import apply_series, power_series
from ffccrf._linalg.conjugate_gradients import eigenvalue_range
from ffccrf._linalg.dense_blocks import DenseBlocks
from ffccrf._linalg.operator import per_row
from ffccrf._linalg.two_level import Coarse
from ffccrf._support.types import Floats

_MAX_EXACT_ROWS = 3_000
# Draws go through the filter together, as many as fit this many numbers.
_BATCH_NUMBERS, _MAX_BATCH = 2**22, 8
_MIN_DRAWS = 4
# Well below the number of draws, as dense algebra also has a matrix to invert.
_PASSES_PER_TERM = 4
# Modes softer than this, those of clusters that nothing informs, are drawn too narrow.
_MIN_EIGENVALUE = 1e-5
# Below this the series is long enough for a coarse level to pay.
_PLAIN_EIGENVALUE = 0.005
_POLYNOMIAL_ERROR = 0.004


class Covariance(Protocol):
    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        """Return zero-mean draws of shape (rows, n_draws)."""

    def diagonal(self, tol: float, rng: np.random.Generator) -> Floats:
        """Return variances whose square roots have a relative RMS error of about `tol` or less."""


def covariance_of(field: Field, rng: np.random.Generator, rough: bool = False) -> Covariance:
    """A `rough` one, for calibrated variances, spends less on small, isolated clusters."""
    if not field.couplings:
        return _Independent(field)
    blocks = field.graph.dense_blocks(_MAX_EXACT_ROWS)
    if blocks is not None:
        return _Dense(field, blocks)
    polynomial, n_rows = _Polynomial(field, rng, rough), field.graph.n_rows
    # Too small for a coarse level, a stiff graph is read off in fewer passes than it is sampled.
    if n_rows < min(MIN_COARSE_ROWS, _PASSES_PER_TERM * polynomial.n_terms):
        return _Dense(field, DenseBlocks(n_rows, field.graph.groups))
    return polynomial


class _Independent:
    def __init__(self, field: Field) -> None:
        self._variance = 0.5 / field.diagonal

    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        deviation = np.sqrt(self._variance)[:, None]
        return deviation * rng.standard_normal((len(deviation), n_draws))

    def diagonal(self, tol: float, rng: np.random.Generator) -> Floats:
        return self._variance


class _Dense:
    def __init__(self, field: Field, blocks: DenseBlocks) -> None:
        self._n_rows = field.graph.n_rows
        margin = ROUNDING_MARGIN * field.stiffness[:, None]
        matrices = blocks.of(lambda probes: field.product(probes) + margin * probes)
        roots = [np.linalg.inv(np.linalg.cholesky(2 * A)) for A in matrices]
        self._stacks = list(zip(blocks.stacks, roots, strict=True))

    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        draws = rng.standard_normal((self._n_rows, n_draws))
        for rows, root in self._stacks:
            draws[rows] = root.swapaxes(1, 2) @ draws[rows]
        return draws

    def diagonal(self, tol: float, rng: np.random.Generator) -> Floats:
        variance = np.empty(self._n_rows)
        for rows, root in self._stacks:
            variance[rows] = np.sum(root**2, axis=1)
        return variance


class _Polynomial:
    """Draws ``(B A)^-½ z`` by a Chebyshev series, where z has the preconditioner B as covariance.

    Any B gives the right covariance; the closer it is to ``A⁻¹``, the shorter the series.
    """

    def __init__(self, field: Field, rng: np.random.Generator, rough: bool) -> None:
        self._field = field
        self._coarse = coarse_level(field) if has_coarse_space(field.graph) else None
        least, most = self._eigenvalue_range(rng)
        if least < _PLAIN_EIGENVALUE and self._coarse is None:
            self._coarse = coarse_level(field)
            least, most = self._eigenvalue_range(rng) if self._coarse else (least, most)
        if rough and self._coarse:
            # The soft modes that a coarse level misses are clusters smaller than its hats.
            least = max(least, 2 * _PLAIN_EIGENVALUE)
        # The diagonal keeps the eigenvalues below 2, and the coarse level adds at most 1 unless its
        # filter projects only roughly.
        high = 2.0 if self._coarse is None else max(3.0, 1.1 * most)
        low = max(0.8 * least, _MIN_EIGENVALUE)
        self._series = power_series(-0.5, low, high, _POLYNOMIAL_ERROR) / np.sqrt(2)
        self.n_terms = len(self._series)

    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        return np.hstack([self._batch(width, rng) for width in self._widths(n_draws)])

    def diagonal(self, tol: float, rng: np.random.Generator) -> Floats:
        # Rao-Blackwellised: a row's variance given the others is exact, and only the variance of
        # its conditional mean is sampled.
        field, coarse = self._field, self._coarse
        conditional = 0.5 / field.diagonal
        if coarse is None or not self._projects_exactly(coarse, rng):
            return self._with_sampled(conditional, lambda width: self._batch(width, rng), tol)

        # A draw's part within the coarse basis is independent of the rest. It holds most of the
        # variance in a gap and needs no series, so it can be drawn many times more.
        def smooth(width: int) -> Floats:
            return coarse.draw(width, rng) / np.sqrt(2)

        def rest(width: int) -> Floats:
            draws = self._batch(width, rng)
            return draws - coarse(field.product(draws))

        # The two errors add in squares.
        known = self._with_sampled(conditional, smooth, 0.6 * tol)
        return self._with_sampled(known, rest, 0.8 * tol)

    def _with_sampled(self, known: Floats, draw: Callable[[int], Floats], tol: float) -> Floats:
        """Add the variance of the draws' conditional means to the `known` part."""
        squares, count = np.zeros(len(known)), 0
        for width in self._widths(int(np.ceil(0.5 / tol**2))):
            draws = draw(width)
            draws -= self._field.product(draws) / self._field.diagonal[:, None]
            squares += np.einsum("ij,ij->i", draws, draws)
            count += width
            # Judged on the worse rows, or a few wide gaps would hide among many easy rows; and
            # with caution, as the first few draws may all be small by chance.
            excess = np.quantile(squares / known, 0.9) / count * (1 + 8 / count)
            sampled_share = excess / (1 + excess)
            if count >= _MIN_DRAWS and sampled_share / np.sqrt(2 * count) <= tol:
                break
        return known + squares / count

    def _projects_exactly(self, coarse: Coarse, rng: np.random.Generator) -> bool:
        """Whether the coarse level holds ``PᵀA P`` itself. A filter may give it only roughly."""
        probe = coarse.draw(1, rng)
        image = self._field.product(probe)
        error = coarse(image) - probe
        return bool(np.vdot(error, self._field.product(error)) <= 1e-4 * np.vdot(probe, image))

    def _widths(self, n_draws: int) -> list[int]:
        width = int(np.clip(_BATCH_NUMBERS // self._field.graph.n_rows, 1, _MAX_BATCH))
        return [min(width, n_draws - start) for start in range(0, n_draws, width)]

    def _batch(self, width: int, rng: np.random.Generator) -> Floats:
        field = self._field
        current = rng.standard_normal((field.graph.n_rows, width))
        current /= np.sqrt(field.majorant)[:, None]
        if self._coarse:
            current += self._coarse.draw(width, rng)
        return apply_series(self._series, lambda x: self._precondition(field.product(x)), current)

    def _precondition(self, residuals: Floats) -> Floats:
        """Apply B in place."""
        correction = self._coarse(residuals) if self._coarse else None
        residuals /= per_row(self._field.majorant, residuals)
        if correction is not None:
            residuals += correction
        return residuals

    def _eigenvalue_range(self, rng: np.random.Generator) -> tuple[float, float]:
        return eigenvalue_range(self._field, self._field.majorant, self._coarse, rng)
