"""How far rows lie from the labels, and what it costs to lie farther than held-out rows do.

A model that sees the position learns from the labels nearby. Its held-out errors then say nothing
of a gap between clusters, where it can only copy a distant label. The variogram of its own
predictions tells what such a copy costs.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Fold, Indices
from ffccrf._table.table import Table

# A tree finds neighbours quickly in so many columns, among so many labels.
MAX_AXES, _MAX_LABELS = 4, 10_000
# A row's distance is its mean distance to so many labels, in the columns' standard deviations.
_N_NEAREST = 4
# These keep its logarithm finite.
_NEAR, _FAR = 1e-3, 1e6
# A row is remote beyond this quantile of the held-out rows' distances, where their factor ends.
_USUAL_SHARE = 0.996
# The variogram is read off so many rows, in bins that start at so many pairs and grow.
_VARIOGRAM_ROWS, _N_BINS, _LEAST_PAIRS = 600, 12, 100
_LEAST_ROWS = 20


class LabelPlaces(NamedTuple):
    """A sample of the training rows, in the columns that say where a row is."""

    positions: list[int]
    spreads: Floats
    points: Floats
    # Distances, above the variance that is added at each. The first adds none.
    costs: Floats

    def distances(self, table: Table, tree: KDTree) -> Floats:
        """Return each row's distance from the `tree` of the points. A gap counts as not remote."""
        distances = np.full(table.n_rows, np.nan)
        if all(table.kind(j) in ("number", "time") for j in self.positions):
            distances = _distances(tree, _read(table, self.positions) / self.spreads)
        return np.nan_to_num(distances, nan=self.costs[0, 0])


def label_places(
    table: Table, positions: list[int], folds: list[Fold], rows: Indices, predictions: Floats
) -> tuple[LabelPlaces, Floats] | None:
    """Return the places, and each row's distance from the labels that its fold kept.

    Only some held-out `rows` are measured, which come with their `predictions`.
    """
    points = _read(table, positions)
    is_placed = np.asarray(np.isfinite(points).all(axis=1))
    rows, predictions = rows[is_placed[rows]], predictions[is_placed[rows]]
    if len(rows) < _LEAST_ROWS:
        return None
    spreads = points[is_placed].std(axis=0)
    spreads[spreads == 0] = np.inf
    points /= spreads
    kept = np.flatnonzero(is_placed)[sample_rows(int(is_placed.sum()), _MAX_LABELS)]
    distances = np.full(table.n_rows, np.nan)
    for train, test in folds:
        if len(own := test[np.isin(test, rows)]):
            distances[own] = _distances(KDTree(points[train[np.isin(train, kept)]]), points[own])
    if np.isnan(distances).all():
        return None
    usual, sample = np.nanquantile(distances, _USUAL_SHARE), sample_rows(len(rows), _VARIOGRAM_ROWS)
    costs = _costs(points[rows[sample]], predictions[sample], float(usual))
    return LabelPlaces(positions, spreads, points[kept], costs), np.nan_to_num(distances, nan=usual)


def _costs(points: Floats, predictions: Floats, usual: float) -> Floats:
    """Return distances from the `usual` one on, above how much more predictions differ at each."""
    lags = pdist(points)
    order = np.argsort(lags)
    ends = np.unique(np.geomspace(_LEAST_PAIRS, len(lags), _N_BINS).round().astype(np.intp))
    counts = np.diff(ends, prepend=0)
    lags = np.add.reduceat(lags[order], ends - counts) / counts
    knots = np.append(usual, lags[lags > usual])

    def rise(values: Floats) -> Floats:
        squares = np.add.reduceat(pdist(values[:, None], "sqeuclidean")[order], ends - counts)
        variogram = np.interp(knots, lags, isotonic_regression(squares / counts, weights=counts).x)
        return variogram - variogram[0]

    # A model that is mostly a plane is as good in a gap as anywhere.
    centred = points - points.mean(axis=0)
    plane = centred @ np.linalg.lstsq(centred, predictions - predictions.mean(), rcond=None)[0]
    # Trees split along the axes, so the label that they copy is seldom the nearest.
    return np.array(
        [(knots + usual) / 2, np.minimum(rise(predictions), 3 * rise(predictions - plane))]
    )


def _read(table: Table, positions: list[int]) -> Floats:
    return np.column_stack([table.numbers(j, "The calibration") for j in positions]).astype(float)


def _distances(tree: KDTree, points: Floats) -> Floats:
    distances, is_placed = np.full(len(points), np.nan), np.isfinite(points).all(axis=1)
    if tree.n:
        nearest = tree.query(points[is_placed], range(1, min(_N_NEAREST, tree.n) + 1))[0]
        distances[is_placed] = np.clip(nearest.mean(axis=1), _NEAR, _FAR)
    return distances
