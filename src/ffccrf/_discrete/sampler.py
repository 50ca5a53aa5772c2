"""Exact block Gibbs sampling of all rows at once, in time linear in the rows.

With Y the labels' indicators, the pairwise energy is ``½ Yᵀ J Y`` for one symmetric operator J.
Adding a constant to its diagonal changes no probability, and makes it positive definite. Given
``Z ~ N(J Y, J)`` the rows are then independent: ``y_i ~ softmax(u_i + Z_i)``. This holds for any
graph and any symmetric tables.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from ffccrf._discrete.field import ClassField, clamped
from ffccrf._discrete.nodes import one_hot
from ffccrf._discrete.weights import ClassWeights
from ffccrf._graph.edges import Edges
from ffccrf._linalg.chebyshev import apply_series, power_series
from ffccrf._linalg.lanczos import lanczos
from ffccrf._support.types import Floats, Indices

_LANCZOS_STEPS = 30
# J's least eigenvalue over its range. It covers what Lanczos misses and keeps the root's series
# short; more would make the rows cling to their labels.
_MARGIN = 0.05
# This gives the root a degree of 9.
_ROOT_TOL = 0.02

Sweep = Callable[[Indices, Floats], Indices]


class GibbsSampler:
    def __init__(self, field: ClassField, rng: np.random.Generator) -> None:
        self._field, self._rng = field, rng
        self._spectra = [_extreme_eigenvalues(edges, rng) for edges, _ in field.couplings]

    def independent(self, logits: Floats) -> Indices:
        """Draw each row from its own logits."""
        sums = np.array(logits.T, order="C")
        sums -= sums.max(axis=0)
        np.exp(sums, out=sums)
        for previous, current in pairwise(sums):
            current += previous
        return np.sum(sums[:-1] <= self._rng.random(len(logits)) * sums[-1], axis=0)

    def unary(self, weights: ClassWeights, given: Indices | None = None) -> Floats:
        return clamped(self._field.evidence.logits(weights), given)

    def sweeper(self, weights: ClassWeights) -> Sweep:
        """Return a function from labels and unary terms to the next labels."""
        n_rows, n_classes = self._field.evidence.log_probabilities.shape[1:]
        tables = [(edges, weights.total(ts, n_classes)) for edges, ts in self._field.couplings]
        low = high = 0.0
        # The filters include each row's edge to itself, which is no part of the field.
        own = np.zeros((n_rows, n_classes))
        for (edges, table), spectrum in zip(tables, self._spectra, strict=True):
            corners = np.outer(spectrum, np.linalg.eigvalsh(table))
            low, high = low + corners.min(), high + corners.max()
            own += np.outer(edges.self_weights, np.diag(table) / 2)
        if high == low:
            return lambda _, unary: self.independent(unary)
        margin = _MARGIN * (high - low)
        root = power_series(0.5, margin, high - low + 1.5 * margin, _ROOT_TOL)

        def product(values: Floats) -> Floats:
            out = (margin - low) * values
            for edges, table in tables:
                edges.add_product(values @ table, out, 1.0)
            return out

        def sweep(labels: Indices, unary: Floats) -> Indices:
            noise = apply_series(root, product, self._rng.standard_normal(own.shape))
            return self.independent(unary - own + product(one_hot(labels, n_classes)) + noise)

        return sweep


def _extreme_eigenvalues(edges: Edges, rng: np.random.Generator) -> Floats:
    # No eigenvalue of a non-negative matrix is larger in size than its largest row sum.
    radius = float(edges.product(np.ones(edges.n_rows)).max())
    if radius == 0:
        return np.zeros(2)
    krylov = lanczos(
        lambda values: edges.product(values, 1 / radius) + 2 * values,
        rng.standard_normal((edges.n_rows, 1)),
        0.0,
        min(_LANCZOS_STEPS, edges.n_rows),
    )
    ritz = eigvalsh_tridiagonal(krylov.diagonals[0], krylov.off_diagonals[0])
    return (ritz[[0, -1]] - 2) * radius
