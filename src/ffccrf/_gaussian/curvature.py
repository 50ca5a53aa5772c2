"""The matrix of a second-order term, whose energy is ``Σ_i (L y)_i² / count_i``.

New rows and labelled ones form one graph here. The curvature at a label then depends on the new
rows beside it, and that is what carries a slope into a gap.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

from ffccrf._graph.edges import Edges, complete_rows, weighed
from ffccrf._graph.rows import Geometry, LabelledPoints, concatenated
from ffccrf._linalg.operator import per_row
from ffccrf._support.types import Floats

# A few new rows may have very many labels beside them, so channels go through in blocks.
_PASS_NUMBERS = 2**22


@dataclass(frozen=True, eq=False)
class SquaredLaplacian:
    """``Q = L diag(1 / counts) L``, over a graph in which row i stands for ``counts[i]`` rows."""

    edges: Edges
    sums: Floats
    counts: Floats

    def laplacian(self, values: Floats) -> Floats:
        out = np.ascontiguousarray(per_row(self.sums, values) * values)
        self.edges.add_product(np.ascontiguousarray(values), out, -1.0)
        return out

    def product(self, values: Floats) -> Floats:
        curvatures = self.laplacian(values)
        curvatures /= per_row(self.counts, values)
        return self.laplacian(curvatures)

    @cached_property
    def _degrees(self) -> Floats:
        return np.maximum(self.sums - self.edges.self_weights, 0)

    @cached_property
    def majorant(self) -> Floats:
        """Half the row sums of ``|L| diag(1 / counts) |L|``, so that ``Q ≤ 2 diag(majorant)``."""
        shares = self._degrees / self.counts
        others = self.edges.product(shares) - self.edges.self_weights * shares
        return self._degrees * shares + np.maximum(others, 0)

    @cached_property
    def diagonal(self) -> Floats:
        """As accurate as the filter: the squares of its edges come from a second, narrower one."""
        squared, own = self.edges.squared(), self._degrees**2 / self.counts
        others = squared.product(1 / self.counts) - squared.self_weights / self.counts
        # No edge exceeds the degree at its far end, whatever the two filters say.
        return np.minimum(own + np.maximum(others, 0), self.majorant)

    def project(self, basis: csr_array) -> csr_array:
        curvatures = diags_array(self.sums) @ basis - self.edges.spread(basis)
        return csr_array(curvatures.T @ (diags_array(1 / self.counts) @ curvatures))


@dataclass(frozen=True, eq=False)
class Curvature:
    """The coupling ``C = (diag(majorant) − Q) / 2``, among the first rows of Q's graph.

    Each of those rows has a factor, by which its row and column of C are multiplied.
    """

    matrix: SquaredLaplacian
    factors: Floats

    @property
    def stiffness(self) -> Floats:
        return self.matrix.majorant[: len(self.factors)]

    @property
    def edges(self) -> Edges:
        return self.matrix.edges.scaled(self._padded(np.ones(len(self.factors))))

    @cached_property
    def self_weights(self) -> Floats:
        return self.factors**2 * (self.stiffness - self.matrix.diagonal[: len(self.factors)]) / 2

    def add_product(self, values: Floats, out: Floats, factor: float) -> None:
        width = max(1, _PASS_NUMBERS // len(self.matrix.sums))
        if values.ndim == 2 and values.shape[1] > width:
            for start in range(0, values.shape[1], width):
                block = slice(start, start + width)
                self.add_product(values[:, block], out[:, block], factor)
            return
        padded, n_rows = self._padded(values), len(values)
        change = self.matrix.product(padded)[:n_rows]
        change -= per_row(self.stiffness, values) * padded[:n_rows]
        change *= per_row(-0.5 * factor * self.factors, values)
        out += change

    def product(self, values: Floats, factor: float = 1.0) -> Floats:
        out = np.zeros(values.shape)
        self.add_product(values, out, factor)
        return out

    def scaled(self, factors: Floats) -> "Curvature":
        return replace(self, factors=self.factors * factors)

    def project(self, basis: csr_array) -> csr_array:
        basis = diags_array(self.factors) @ basis
        padded = csr_array(eye_array(len(self.matrix.sums), len(self.factors)) @ basis)
        stiff = basis.T @ (diags_array(self.stiffness) @ basis)
        return csr_array(stiff - self.matrix.project(padded)) / 2

    def _padded(self, values: Floats) -> Floats:
        """Return `values` times the factors, and 0 at the labelled rows."""
        padded = np.zeros((len(self.matrix.sums), *values.shape[1:]))
        np.multiply(values, per_row(self.factors, values), out=padded[: len(values)])
        return padded


class CurvatureGraph:
    """A geometry's rows, in one graph with any labelled ones."""

    def __init__(self, raw: Edges, n_new: int, normalize: bool, counts: Floats | None) -> None:
        self._whole = weighed(raw, normalize, counts=counts)
        self._counts = np.ones(raw.n_rows) if counts is None else counts
        # Labels out of the new rows' reach only add constants to the curvatures of those within
        # it, so a solver's steps can do without them.
        self._is_near = np.arange(raw.n_rows) < n_new
        edges = self._whole
        if n_new < raw.n_rows:
            self._is_near |= raw.product(self._is_near.astype(np.float64)) > 0
            self._is_near |= raw.outermost()
            edges = edges.take(self._is_near)
        sums, counts = edges.product(np.ones(edges.n_rows)), self._counts[self._is_near]
        self.coupling = Curvature(SquaredLaplacian(edges, sums, counts), np.ones(n_new))

    @classmethod
    def of(
        cls, geometry: Geometry, counts: Floats | None, labelled: LabelledPoints | None
    ) -> "CurvatureGraph | None":
        """Return None if no new row has all its coordinates."""
        points, n_new = geometry.points, len(geometry.points)
        if not complete_rows(points).any():
            return None
        if labelled is not None:
            points = concatenated(points, labelled.points)
        raw = Edges.build(points, geometry.backend)
        assert raw is not None
        if labelled is not None:
            counts = np.append(np.ones(n_new), labelled.counts)
            if geometry.normalize:
                counts[n_new:] *= _crowding(raw, n_new, labelled.counts)
        return cls(raw, n_new, geometry.normalize, counts)

    def rhs(self, targets: Floats) -> Floats:
        """Return what the labelled rows, at these values, add to b."""
        matrix, n_new, near = self.coupling.matrix, len(self.coupling.factors), self._is_near
        is_label, values = np.arange(len(near)) >= n_new, np.append(np.zeros(n_new), targets)
        sums, totals = self._whole.product(np.column_stack([is_label, values])).T
        # Edges between labels come from the whole graph, and those of new rows from the near one.
        to_new, from_labels = matrix.edges.product(np.column_stack([~is_label, values])[near]).T
        curvatures = (sums[near] + to_new) * values[near] - totals[near]
        curvatures[:n_new] = -from_labels[:n_new]
        return -matrix.laplacian(curvatures / matrix.counts)[:n_new]


def _crowding(raw: Edges, n_new: int, counts: Floats) -> Floats:
    """Return the factor by which new rows outnumber the labels around each label, or 1.

    A label counts so many times, or a fine grid would drown it.
    """
    new = raw.product(np.append(np.ones(n_new), np.zeros(len(counts))))[n_new:]
    old = raw.product(np.append(np.zeros(n_new), counts))[n_new:]
    old += (1 - counts) * raw.self_weights[n_new:]
    return np.divide(new, old, out=np.ones(len(counts)), where=(new > old) & (old > 0))
