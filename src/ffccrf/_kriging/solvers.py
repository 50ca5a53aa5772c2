"""Kriging about a known mean of 0: from all labels at once, or from each target's nearest.

Here points are scaled, every label is usable, and a label's noise includes the nugget. Its values
are a row of several columns, which are kriged with the same weights. A prediction without the
variance is of the first column alone.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular

from ffccrf._kriging import _native
from ffccrf._kriging._shared import WholeSystem
from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.labels import KrigingLabels
from ffccrf._kriging.neighbors import (
    NeighborSearch,
    distinct_places,
    nearby_batches,
)
from ffccrf._kriging.spread import SpreadSearch
from ffccrf._kriging.stations import StationSearch
from ffccrf._kriging.vecchia import weighted_sums
from ffccrf._support.types import Floats, Indices

N_NEIGHBORS, N_NEIGHBORS_WITH_FURTHER_AXES = 32, 64
# A row's time grows with the cube of its neighbours.
MOST_NEIGHBORS = 1000
# Up to here the mean from all labels costs about as much as a system of the row's own.
MOST_FOR_DENSE_MEAN = 3000


class Kriged(NamedTuple):
    """For each target: the weighted sum of the labels' columns, and the variance left."""

    values: Floats
    variance: Floats


class Merged:
    """One label for each distinct point. It tells all that the visits there tell of the field."""

    def __init__(self, visits: KrigingLabels) -> None:
        self.visits = visits
        firsts, self.places = distinct_places(visits.points, visits.groups)
        self.precision = np.bincount(self.places, 1 / visits.noise)
        share = 1 / (visits.noise * self.precision[self.places])
        sums = [np.bincount(self.places, share * column) for column in visits.values.T]
        values = np.stack(sums, axis=1, dtype=np.float64)
        self.labels = replace(visits[firsts], values=values, noise=1 / self.precision)

    def others(self) -> tuple[Indices, KrigingLabels]:
        """Return the visits that share their point, and for each what the other visits tell."""
        rows, visits, places = self._shared()
        total, mean = self.precision[places], self.labels.values[places]
        rest = np.maximum(total - 1 / visits.noise, 1e-14 * total)
        values = mean + (mean - visits.values) / (visits.noise * rest)[:, None]
        return rows, replace(visits, values=values, noise=1 / rest)

    def contrasts(self) -> Floats:
        """Return how visits differ from their point's label, which tells of the slopes alone."""
        _, visits, places = self._shared()
        return (visits.values - self.labels.values[places]) / np.sqrt(visits.noise)[:, None]

    def _shared(self) -> tuple[Indices, KrigingLabels, Indices]:
        rows = np.flatnonzero(np.bincount(self.places)[self.places] > 1)
        return rows, self.visits[rows], self.places[rows]


class DenseSolver:
    def __init__(self, covariance: KrigingCovariance, merged: Merged) -> None:
        self.covariance, self.merged = covariance, merged
        labels = self.labels = merged.labels
        matrix = covariance.between(labels.points, labels.groups, labels.points, labels.groups)
        matrix[np.diag_indices(len(labels))] += labels.noise + 1e-13 * covariance.sill
        self.factor = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        self.duals = cho_solve((self.factor, True), labels.values, check_finite=False)

    def whitened(self) -> Floats:
        """Return the labels' columns as rows with independent errors of variance 1."""
        return solve_triangular(self.factor, self.labels.values, lower=True, check_finite=False)

    def predict(self, points: Floats, groups: Indices, with_variance: bool) -> Kriged:
        return Kriged(*self._system.predict(points, groups, with_variance))

    @cached_property
    def _system(self) -> WholeSystem:
        points, groups = self.labels.points, self.labels.groups
        return WholeSystem(self.covariance.terms, points, groups, self.factor, self.duals)

    def leave_one_out(self, visits: Indices) -> Kriged:
        inverse, places = lapack.dtrtri(self.factor, lower=True)[0], self.merged.places
        precision = np.einsum("ij,ij->j", inverse, inverse)
        values = (self.labels.values - self.duals / precision[:, None])[places]
        variance = np.maximum(1 / precision - self.labels.noise, 0)[places]
        # That left out each point with all its visits. Now the other visits come back.
        rows, others = self.merged.others()
        trust = variance[rows] / (variance[rows] + others.noise)
        values[rows] += trust[:, None] * (others.values - values[rows])
        variance[rows] *= 1 - trust
        return Kriged(values[visits], variance[visits])


class LocalSolver:
    """A system for each row. Unless `n_neighbors` is given, few enough labels all give the mean."""

    def __init__(
        self, covariance: KrigingCovariance, merged: Merged, n_neighbors: int | None = None
    ) -> None:
        self.covariance, self.merged, self.labels = covariance, merged, merged.labels
        usual = N_NEIGHBORS_WITH_FURTHER_AXES if covariance.has_further_axes else N_NEIGHBORS
        self.n_neighbors = min(n_neighbors or usual, MOST_NEIGHBORS)
        self._has_dense_mean = n_neighbors is None and len(self.labels) <= MOST_FOR_DENSE_MEAN

    @cached_property
    def search(self) -> NeighborSearch | SpreadSearch | StationSearch:
        if self.covariance.new_site_weight is not None:
            return StationSearch(self.covariance, self.labels)
        if not self.covariance.has_further_axes:
            return SpreadSearch(self.labels)
        return NeighborSearch(self.covariance, self.labels.points, self.labels.groups)

    def predict(self, points: Floats, groups: Indices, with_variance: bool) -> Kriged:
        def find(points: Floats, groups: Indices) -> tuple[Indices, None]:
            return self.search.nearest(points, groups, self.n_neighbors), None

        return self._row_by_row(find, points, groups, with_variance)

    def leave_one_out(self, wanted: Indices) -> Kriged:
        visits, places = self.merged.visits, self.merged.places
        # A visit's own point is replaced by what the other visits there tell, if there are any.
        shared, others = self.merged.others()
        labels, stand_ins = self.labels + others, np.full(len(visits), -1, dtype=np.intp)
        stand_ins[shared] = len(self.labels) + np.arange(len(shared))
        result = self._empty(len(wanted))
        for batch in nearby_batches(visits.points[wanted]):
            rows = wanted[batch]
            points = visits.points[rows]
            neighbors = self.search.nearest(points, visits.groups[rows], self.n_neighbors + 1)
            neighbors = np.where(neighbors == places[rows, None], stand_ins[rows, None], neighbors)
            result.values[batch], result.variance[batch] = self._krige(labels, points, neighbors)
        return result

    def _row_by_row(
        self,
        find: Callable[[Floats, Indices], tuple[Indices, Floats | None]],
        points: Floats,
        groups: Indices,
        with_variance: bool,
    ) -> Kriged:
        """Krige each row from the neighbours that `find` returns, with their tapers."""
        result = self._empty(len(points), with_variance)
        for rows in nearby_batches(points) if with_variance or not self._has_dense_mean else ():
            neighbors, tapers = find(points[rows], groups[rows])
            result.values[rows], result.variance[rows] = self._krige(
                self.labels, points[rows], neighbors, with_variance, tapers
            )
        if self._has_dense_mean:
            result.values[:, :1] = self._dense.predict(points, groups, False).values
        return result

    @cached_property
    def _dense(self) -> DenseSolver:
        return DenseSolver(self.covariance, self.merged)

    def _empty(self, n_rows: int, with_variance: bool = True) -> Kriged:
        n_columns = self.labels.values.shape[1] if with_variance else 1
        return Kriged(np.empty((n_rows, n_columns)), np.empty(n_rows))

    def _krige(
        self,
        labels: KrigingLabels,
        points: Floats,
        neighbors: Indices,
        with_variance: bool = True,
        tapers: Floats | None = None,
    ) -> Kriged:
        weights, variance = _native.local_weights(
            self.covariance.terms, labels.points, labels.noise, points, neighbors, tapers
        )
        columns = labels.values if with_variance else labels.values[:, :1]
        return Kriged(weighted_sums(weights, neighbors, columns), variance)
