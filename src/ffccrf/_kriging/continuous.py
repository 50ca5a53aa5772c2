"""Kriging from many labels whose mean and variance have no seams.

Where one distance says which labels matter, space is cut into cells. Each has one system, which
all its rows share, and neighbouring cells are blended. With further axes each row has a system of
its own, in which the farthest neighbours fade out.
"""

from functools import cached_property, partial

import numpy as np

from ffccrf._kriging._shared import CellSystems
from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.labels import KrigingLabels
from ffccrf._kriging.neighbors import NeighborSearch
from ffccrf._kriging.solvers import Kriged, LocalSolver
from ffccrf._kriging.stations import StationSearch
from ffccrf._support.types import Floats, Indices

LABELS_PER_CELL = 80
MOST_AXES_FOR_CELLS = 4  # as in cells.hpp


class CellSolver:
    """Cells in a distance in which the further axes have this `weight`."""

    def __init__(self, covariance: KrigingCovariance, labels: KrigingLabels, weight: float) -> None:
        self._metric = covariance.metric(weight)
        # Merged labels are sorted by group.
        self._codes, starts = np.unique(labels.groups, return_index=True)
        self._sill = covariance.sill
        self._systems = CellSystems(
            covariance.terms,
            labels.points,
            labels.noise,
            labels.values,
            self._places(labels.points),
            np.append(starts, len(labels)),
        )

    def predict(self, points: Floats, groups: Indices, with_variance: bool) -> Kriged:
        known = np.flatnonzero(np.isin(groups, self._codes))
        rows = known[np.argsort(groups[known], kind="stable")] if len(self._codes) > 1 else known
        starts = np.append(np.searchsorted(groups[rows], self._codes), len(rows))
        values, variance = self._systems.predict(
            points, self._places(points), rows, starts, LABELS_PER_CELL, with_variance
        )
        if len(known) < len(points):
            variance[~np.isin(groups, self._codes)] = self._sill
        return Kriged(values, variance)

    def _places(self, points: Floats) -> Floats:
        return points if (self._metric == 1).all() else points * self._metric


class ContinuousSolver(LocalSolver):
    """Held-out labels make no map, and keep the plain neighbours of `LocalSolver`."""

    def predict(self, points: Floats, groups: Indices, with_variance: bool) -> Kriged:
        if not self.covariance.has_further_axes:
            return self._cells.predict(points, groups, with_variance)
        search = self.search
        if not isinstance(search, StationSearch):
            assert isinstance(search, NeighborSearch)
            return self._faded(search, points, groups, with_variance)
        is_new, result = search.is_new(points, groups), self._empty(len(points), with_variance)
        if not is_new.all():
            rows = points[~is_new], groups[~is_new], with_variance
            result.values[~is_new], result.variance[~is_new] = self._faded(search.blocks, *rows)
        if is_new.any():
            rows = points[is_new], groups[is_new], with_variance
            has_cells = points.shape[1] <= MOST_AXES_FOR_CELLS
            kriged = self._cells.predict(*rows) if has_cells else self._faded(search.at_once, *rows)
            result.values[is_new], result.variance[is_new] = kriged
        return result

    def _faded(
        self, search: NeighborSearch, points: Floats, groups: Indices, with_variance: bool
    ) -> Kriged:
        find = partial(search.tapered, count=self.n_neighbors)
        return self._row_by_row(find, points, groups, with_variance)

    @cached_property
    def _cells(self) -> CellSolver:
        return CellSolver(self.covariance, self.labels, self.covariance.new_site_weight or 1.0)
