"""Sums along the edges of a given graph. A point's one coordinate is the index of its node."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from ffccrf._filters.interface import Backend, Evaluator, Filter, PointCloud
from ffccrf._filters.operator import non_finite_error
from ffccrf._support.types import Floats


class _Sites:
    """The distinct pairs of group and node that some points lie at.

    Edges join sites and not points, so many points at one node cost no more than linear time.
    """

    def __init__(self, points: PointCloud, n_nodes: int) -> None:
        placed = np.flatnonzero(np.isfinite(points.columns[0]))
        keys = points.columns[0][placed].astype(np.int64)
        if points.groups is not None:
            keys += points.groups[placed].astype(np.int64) * n_nodes
        self.keys, sites = np.unique(keys, return_inverse=True)
        self.nodes = self.keys % n_nodes
        shape = len(points), len(self.keys)
        self.membership = csr_array((np.ones(len(placed)), (placed, sites)), shape)

    def edges_to(self, other: "_Sites", weights: csr_array) -> csr_array:
        """Return the weights between these sites and those of `other` in the same group."""
        edges = weights[self.nodes].tocoo()
        ends = (self.keys - self.nodes)[edges.row] + edges.col
        places = np.minimum(np.searchsorted(other.keys, ends), len(other.keys) - 1)
        found = other.keys[places] == ends
        shape = len(self.keys), len(other.keys)
        return csr_array((edges.data[found], (edges.row[found], places[found])), shape)


def _finite_sites(points: PointCloud, n_nodes: int) -> _Sites:
    if not np.isfinite(points.columns[0]).all():
        raise non_finite_error()
    return _Sites(points, n_nodes)


def _evaluate(weights: csr_array, sites: _Sites, totals: Floats, points: PointCloud) -> Floats:
    queries = _Sites(points, weights.shape[0])
    return queries.membership @ (queries.edges_to(sites, weights) @ totals)


class SparseFilter(Filter):
    """The matrix ``K[i, j] = weights[node_i, node_j]``, within each group."""

    def __init__(self, points: PointCloud, weights: csr_array) -> None:
        sites = _finite_sites(points, weights.shape[0])
        self.n_points = len(points)
        self._members, self._gather = sites.membership, sites.membership.T
        self._edges = sites.edges_to(sites, weights)

    def diagonal(self) -> Floats:
        return self._members @ self._edges.diagonal()

    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        sums = self._members @ (self._edges @ (self._gather @ values))
        return sums.astype(values.dtype, copy=False)

    def project(self, basis: csr_array) -> csr_array:
        gathered = self._gather @ basis
        return csr_array(gathered.T @ (self._edges @ gathered))

    def spread(self, basis: csr_array) -> csr_array:
        return csr_array(self._members @ (self._edges @ (self._gather @ basis)))


@dataclass(frozen=True, eq=False)
class SparseBackend(Backend):
    """One graph. Points must hold whole numbers below its size, or NaN."""

    title = "the graph"
    is_semidefinite = False

    weights: csr_array
    loops: Floats

    @classmethod
    def of(cls, adjacency: csr_array) -> Self:
        """Where the diagonal is 0, join a node to itself as to its closest neighbour, or by 1."""
        given, strongest = adjacency.diagonal(), adjacency.max(axis=1).toarray().ravel()
        added = np.where(given > 0, 0.0, np.where(strongest > 0, strongest, 1.0))
        return cls(csr_array(adjacency + diags_array(added)), given + added)

    def filter(self, points: PointCloud) -> Filter:
        return SparseFilter(points, self.weights)

    def evaluator(self, points: PointCloud, values: Floats) -> Evaluator:
        sites = _finite_sites(points, len(self.loops))
        return partial(_evaluate, self.weights, sites, sites.membership.T @ values)

    def nominal_diagonal(self, points: PointCloud) -> Floats:
        return self.loops[np.nan_to_num(points.columns[0], posinf=0, neginf=0).astype(np.intp)]


class ExactSparseBackend(SparseBackend):
    """The same sums, for a model that asks for dense variances and determinants."""

    is_quadratic = True


def graph_backend(adjacency: csr_array, beside: Backend) -> Backend:
    """Return the back end of a graph, in a model whose other kernels use `beside`."""
    return (ExactSparseBackend if beside.is_quadratic else SparseBackend).of(adjacency)
