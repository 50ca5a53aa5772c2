"""The columns of X that are not coordinates, as numbers whose unit is their spread within cells."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ffccrf._downscaling.cells import Cells
from ffccrf._downscaling.places import Places, Smoother, oriented, snapped
from ffccrf._support.types import Floats
from ffccrf._table.extents import extents_of
from ffccrf._table.positions import Positions
from ffccrf._table.table import Table

# A text column gives an indicator for each of its commonest categories.
_MAX_CATEGORIES = 24
# The most principal components for the linear terms, and for the kernels.
_MAX_LINEAR, _MAX_IN_KERNELS = 64, 4
# A variance below this share of the largest is rounding.
_ROUNDING = 1e-9


class Covariates(NamedTuple):
    """Principal components of the variation within cells, of shape (n_rows, n_components)."""

    linear: Floats
    in_kernels: Floats


def read_covariates(table: Table, positions: Positions) -> list[Floats]:
    """Return the columns as numbers with NaN in gaps, and text as indicators."""
    coordinates = {table.position(column, "coordinates") for column in positions.columns}
    used = [j for j in table.features() if j not in coordinates and table.varies(j)]
    extents_of(table, used)  # warns of fill values
    columns = []
    for position in used:
        if table.kind(position) != "text":
            columns.append(table.finite_numbers(position, "downscale"))
            continue
        codes, levels = table.factorize(position, "downscale")
        counts = np.bincount(codes + 1)
        names = ["", *map(str, levels)]
        common = sorted(np.flatnonzero(counts > 1), key=lambda k: (-counts[k], names[k]))
        columns += [(codes + 1 == k).astype(np.float64) for k in common[:_MAX_CATEGORIES]]
    return columns


def whiten(columns: list[Floats], cells: Cells, places: Places) -> Covariates | None:
    """Return the covariates' components, or None if none varies within a cell."""
    columns = [_standardized(column, places) for column in columns if _varies(column)]
    if not columns:
        return None
    matrix = np.column_stack(columns)
    # Cells of one row each have no spread within them, but covariates still help to fill gaps.
    within = cells.within(matrix) if cells.sizes.max() > 1 else matrix
    covariance = within.T @ within / len(matrix)
    if covariance.diagonal().max() < _ROUNDING:
        return None
    # Half whitened: a small component may be the one that matters, but is more often noise.
    axes, variances = _principal_axes(covariance, _MAX_LINEAR)
    linear = matrix @ (axes / (variances * variances[0]) ** 0.25)
    if len(variances) > _MAX_IN_KERNELS:
        relevance = _relevance(matrix, cells, places)
        axes, variances = _principal_axes(
            covariance * np.outer(relevance, relevance), _MAX_IN_KERNELS
        )
        axes = axes * relevance[:, None]
    return Covariates(linear, snapped(oriented(matrix @ (axes / np.sqrt(variances)))))


def _varies(column: Floats) -> bool:
    return bool(np.fmax.reduce(column) > np.fmin.reduce(column))


def _standardized(column: Floats, places: Places) -> Floats:
    """Standardise a column, and fill its gaps from the rows nearby or else with its mean."""
    column = column - np.nanmean(column)
    column /= np.nanmax(np.abs(column))  # or the squares may overflow
    column /= np.nanstd(column)
    if (gaps := np.isnan(column)).any():
        column[gaps] = 0
        sums, shares = Smoother(places.cloud(0.5))(np.column_stack([column, ~gaps]))[gaps].T
        column[gaps] = sums / (shares + 0.01)
    return column


def _principal_axes(covariance: Floats, most: int) -> tuple[Floats, Floats]:
    variances, axes = np.linalg.eigh(covariance)
    kept = np.flatnonzero(variances > _ROUNDING * variances[-1])[::-1][:most]
    axes = axes[:, kept]
    return axes * np.where(np.sqrt(np.arange(1, len(axes) + 1)) @ axes < 0, -1, 1), variances[kept]


def _relevance(matrix: Floats, cells: Cells, places: Places) -> Floats:
    """Return how well each column tells a cell's value from its neighbours', from 0 to 1."""
    # Squares show a relation that has no slope overall.
    moments = [cells.averages @ matrix, cells.averages @ np.square(matrix)]
    means = np.column_stack([*moments, cells.means[cells.known]])
    nearest = KDTree(places.centres).query(places.centres, min(9, len(means)))[1]
    contrasts = means - sum(means[column] for column in nearest.T) / nearest.shape[1]
    contrasts /= np.linalg.norm(contrasts, axis=0) + _ROUNDING
    return np.abs(contrasts[:, -1] @ contrasts[:, :-1]).reshape(2, -1).max(axis=0) + 0.01
