"""Each label given all the others: what pseudo-likelihood needs, with no more filtering."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ffccrf._gaussian.terms import Term
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Indices, Mask

# Where neighbours give each label exactly, only this floor on the errors keeps the weights finite.
_LEAST_SQUARE = 1e-20


@dataclass(frozen=True)
class Conditionals:
    """For each term (a row here) and node (a column): ``A_j y − b_j`` and ``diag(A_j)``.

    The last row is the weak prior, whose weight is 1. With `counts`, which the terms must hold too,
    each node is that part of an observation.
    """

    forces: Floats
    diagonals: Floats
    counts: Floats | None = None

    @classmethod
    def of(
        cls,
        terms: Sequence[Term],
        n_weights: int,
        y: Floats,
        rows: Indices | slice = slice(None),
        counts: Floats | None = None,
    ) -> "Conditionals":
        forces, diagonals = np.zeros((2, n_weights + 1, len(y[rows])))
        for j, term in enumerate(terms):
            forces[j] = term.force(y)[rows]
            diagonals[j] = np.broadcast_to(term.diagonal, y.shape)[rows]
        return cls(forces, diagonals, None if counts is None else counts[rows])

    @classmethod
    def concatenate(cls, parts: Sequence["Conditionals"]) -> "Conditionals":
        if len(parts) == 1:
            return parts[0]
        counts = [part.counts for part in parts if part.counts is not None]
        return cls(
            np.hstack([part.forces for part in parts]),
            np.hstack([part.diagonals for part in parts]),
            np.concatenate(counts) if counts else None,
        )

    def thinned(self, max_rows: int) -> "Conditionals":
        n_rows = self.forces.shape[1]
        if n_rows <= max_rows:
            return self
        rows = sample_rows(n_rows, max_rows)
        counts = None if self.counts is None else self.counts[rows]
        return Conditionals(self.forces[:, rows], self.diagonals[:, rows], counts)

    @property
    def n_observations(self) -> float:
        return self.forces.shape[1] if self.counts is None else float(self.counts.sum())

    def counted(self, values: Floats) -> Floats:
        """Multiply each node's values by its count."""
        return values if self.counts is None else values * self.counts

    def errors(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return each label less its mean given the others, and ``A_ii``."""
        weights = np.append(weights, 1.0)
        precision = weights @ self.diagonals
        return weights @ self.forces / precision, precision

    def of_terms(self, kept: Mask) -> "Conditionals":
        """Return those of a field that has only some of the weights."""
        if kept.all():
            return self
        kept = np.append(kept, True)
        return Conditionals(self.forces[kept], self.diagonals[kept], self.counts)

    def value_and_gradient(self, weights: Floats) -> tuple[float, Floats]:
        """Return the pseudo-likelihood, which is concave."""
        error, precision = self.errors(weights)
        squares = error**2
        value = 0.5 * self.counted(np.log(precision)).sum()
        value -= self.counted(squares + _LEAST_SQUARE) @ precision
        gradient = self.diagonals @ self.counted(squares - _LEAST_SQUARE + 0.5 / precision)
        gradient -= 2 * (self.forces @ self.counted(error))
        return float(value), gradient[:-1]

    def curvature(self, weights: Floats) -> Floats:
        """Return minus the Hessian of the pseudo-likelihood."""
        error, precision = self.errors(weights)
        slopes = (self.forces[:-1] - error * self.diagonals[:-1]) / np.sqrt(precision)
        shares = self.diagonals[:-1] / precision
        return 2 * (self.counted(slopes) @ slopes.T) + 0.5 * (self.counted(shares) @ shares.T)


def plain_base_weights(conditionals: Conditionals, n_bases: int) -> Floats:
    """Return each base model's α were it alone, shared among them."""
    forces, confidences = conditionals.forces[:n_bases], conditionals.diagonals[:n_bases]
    present = confidences > 0
    squares = forces * np.divide(forces, confidences, out=np.zeros_like(forces), where=present)
    # The floor keeps a perfect prediction's weight finite.
    total = conditionals.counted(squares + 1e-12 * confidences).sum(axis=1)
    counts = conditionals.counted(present.astype(np.float64)).sum(axis=1)
    return np.divide(counts, 2 * n_bases * total, out=np.ones(n_bases), where=counts > 0)
