"""Each label given all the others: what pseudo-likelihood needs, with no more filtering."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ffccrf._gaussian.terms import Term
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Indices


@dataclass(frozen=True)
class Conditionals:
    """For each term (a row here) and node (a column): ``A_j y − b_j`` and ``diag(A_j)``.

    The last row is the weak pull, whose weight is 1.
    """

    forces: Floats
    diagonals: Floats

    @classmethod
    def of(
        cls,
        terms: Sequence[Term],
        n_weights: int,
        y: Floats,
        rows: Indices | slice = slice(None),
    ) -> "Conditionals":
        forces, diagonals = np.zeros((2, n_weights + 1, len(y[rows])))
        for j, term in enumerate(terms):
            forces[j] = term.force(y)[rows]
            diagonals[j] = np.broadcast_to(term.diagonal, y.shape)[rows]
        return cls(forces, diagonals)

    @classmethod
    def concatenate(cls, parts: Sequence["Conditionals"]) -> "Conditionals":
        if len(parts) == 1:
            return parts[0]
        return cls(np.hstack([p.forces for p in parts]), np.hstack([p.diagonals for p in parts]))

    def thinned(self, max_rows: int) -> "Conditionals":
        n_rows = self.forces.shape[1]
        if n_rows <= max_rows:
            return self
        rows = sample_rows(n_rows, max_rows)
        return Conditionals(self.forces[:, rows], self.diagonals[:, rows])

    def errors(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return each label less its mean given the others, and ``A_ii``."""
        weights = np.append(weights, 1.0)
        precision = weights @ self.diagonals
        return weights @ self.forces / precision, precision

    def value_and_gradient(self, weights: Floats) -> tuple[float, Floats]:
        """Return the pseudo-likelihood, which is concave."""
        error, precision = self.errors(weights)
        squares = error**2
        value = 0.5 * np.log(precision).sum() - squares @ precision
        gradient = self.diagonals @ (squares + 0.5 / precision) - 2 * (self.forces @ error)
        return float(value), gradient[:-1]

    def curvature(self, weights: Floats) -> Floats:
        """Return minus the Hessian of the pseudo-likelihood."""
        error, precision = self.errors(weights)
        slopes = (self.forces[:-1] - error * self.diagonals[:-1]) / np.sqrt(precision)
        shares = self.diagonals[:-1] / precision
        return 2 * (slopes @ slopes.T) + 0.5 * (shares @ shares.T)


def plain_base_weights(conditionals: Conditionals, n_bases: int) -> Floats:
    """Return each base model's α were it alone, shared among them."""
    forces, confidences = conditionals.forces[:n_bases], conditionals.diagonals[:n_bases]
    present = confidences > 0
    squares = forces * np.divide(forces, confidences, out=np.zeros_like(forces), where=present)
    # The floor keeps a perfect prediction's weight finite.
    total = squares.sum(axis=1) + 1e-12 * confidences.sum(axis=1)
    counts = present.sum(axis=1)
    return np.divide(counts, 2 * n_bases * total, out=np.ones(n_bases), where=counts > 0)
