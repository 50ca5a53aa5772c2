"""Direct O(n²) Gaussian sums: the other filters' oracle."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from ffccrf._filters.interface import Backend, Evaluator, Filter, PointCloud
from ffccrf._filters.operator import non_finite_error, with_scales
from ffccrf._support.types import Floats

TILE = 256
CACHE_BYTES = 128 * 2**20
# Weights below exp(−300) become 0: subnormal numbers make products many times slower.
MAX_SQUARED_DISTANCE = 600.0


class _SortedPoints:
    """Points ordered by group, so that the kernel matrix is block diagonal."""

    def __init__(self, cloud: PointCloud) -> None:
        groups = np.zeros(len(cloud), np.intp) if cloud.groups is None else cloud.groups
        self.order = np.argsort(groups, kind="stable")
        self.groups = groups[self.order]
        self.table = np.stack(cloud.columns, axis=1, dtype=np.float64)[self.order]
        self.finite = np.isfinite(self.table).all(axis=1)
        self.scales = cloud.scales

    def tiles(self, other: "_SortedPoints") -> Iterator[tuple[slice, slice]]:
        """Yield the tiles in which a point of this cloud may meet a point of `other`."""
        for start in range(0, len(self.groups), TILE):
            rows = slice(start, start + TILE)
            first = np.searchsorted(other.groups, self.groups[rows][0], side="left")
            stop = np.searchsorted(other.groups, self.groups[rows][-1], side="right")
            for column in range(first - first % TILE, stop, TILE):
                yield rows, slice(column, column + TILE)

    def kernel(self, rows: slice, other: "_SortedPoints", columns: slice) -> Floats:
        """Return one tile of the kernel matrix."""
        # Scaling the differences, not the coordinates, is immune to a large offset.
        weights = np.square(self.scales)
        squared = cdist(self.table[rows], other.table[columns], "sqeuclidean", w=weights)
        linked = squared < MAX_SQUARED_DISTANCE
        linked &= self.groups[rows, None] == other.groups[columns]
        return np.exp(-0.5 * squared, out=np.zeros_like(squared), where=linked)


def _finite_points(cloud: PointCloud) -> _SortedPoints:
    points = _SortedPoints(cloud)
    if not points.finite.all():
        raise non_finite_error()
    return points


def _evaluate(points: _SortedPoints, values: Floats, cloud: PointCloud) -> Floats:
    queries = _SortedPoints(with_scales(cloud, points.scales))
    sums = np.zeros((len(cloud), values.shape[1]))
    for rows, columns in queries.tiles(points):
        sums[queries.order[rows]] += queries.kernel(rows, points, columns) @ values[columns]
    return sums


class ExactFilter(Filter):
    """The matrix ``K[i, j] = exp(−½‖p_i − p_j‖²)``, applied in O(n²) time and bounded memory."""

    def __init__(self, points: PointCloud) -> None:
        self.n_points = len(points)
        self._points = _finite_points(points)
        self._cache: dict[tuple[int, int], Floats] = {}

    def diagonal(self) -> Floats:
        return np.ones(self.n_points)

    def _upper_tiles(self) -> Iterator[tuple[slice, slice, Floats]]:
        for rows, columns in self._points.tiles(self._points):
            if columns.start < rows.start:
                continue
            tile = self._cache.get((rows.start, columns.start))
            if tile is None:
                tile = self._points.kernel(rows, self._points, columns)
                if len(self._cache) < CACHE_BYTES // (8 * TILE**2):
                    self._cache[rows.start, columns.start] = tile
            yield rows, columns, tile

    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        ordered = values[self._points.order].astype(np.float64, copy=False)
        sums = np.zeros_like(ordered)
        for rows, columns, tile in self._upper_tiles():
            sums[rows] += tile @ ordered[columns]
            if rows != columns:
                sums[columns] += tile.T @ ordered[rows]
        out = np.empty_like(values)
        out[self._points.order] = sums
        return out


@dataclass(frozen=True)
class ExactBackend(Backend):
    """Direct sums. A linear-time `stand_in` does the work in which its error does not matter."""

    title = "the exact filter"
    is_quadratic = True

    stand_in: Backend

    def filter(self, points: PointCloud) -> Filter:
        return ExactFilter(points)

    def evaluator(self, points: PointCloud, values: Floats) -> Evaluator:
        fixed = _finite_points(points)
        return partial(_evaluate, fixed, values[fixed.order])

    def for_search(self, n_dimensions: int) -> Backend:
        return self.stand_in if n_dimensions <= self.stand_in.accurate_dimensions else self

    def coarse_basis(self, points: PointCloud, max_size: int) -> csr_array | None:
        return self.stand_in.coarse_basis(points, max_size)
