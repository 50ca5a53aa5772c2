"""Which labels a point is predicted from."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from ffccrf._base_models.kriging import _native
from ffccrf._base_models.kriging.covariance import KrigingCovariance
from ffccrf._support.threads import thread_count
from ffccrf._support.types import Floats, Indices

# Groups lie this far apart on an axis of their own, and no search goes half as far.
GROUP_GAP = 1e30
ROWS_PER_THREAD = 1000
# Rows handled at once: their neighbours and weights take a few megabytes.
BATCH = 8192
# A sequence is searched in blocks, each this much longer than all before it.
GROWTH = 1.5


class NeighborSearch:
    """Finds the labels nearest to scaled points, within their group.

    With further axes no one distance will do: a day's level is told by that day's labels, however
    far, and a site's offset by its own, however old. So each component names its nearest in turn.
    """

    def __init__(self, covariance: KrigingCovariance, points: Floats, groups: Indices) -> None:
        self._n_points = len(points)
        self._has_groups = bool(groups.any())
        self._metrics = _metrics(covariance)
        self._trees = [
            KDTree(self._placed(points, groups, metric), leafsize=24, balanced_tree=False)
            for metric in self._metrics
        ]

    def nearest(
        self, points: Floats, groups: Indices, count: int, before: Indices | None = None
    ) -> Indices:
        """Return `count` labels for each point, −1 for any that lack; only those `before` it."""
        asked = count if len(self._trees) == 1 else -(-count // 2)
        asked = min(asked if before is None else int(GROWTH * asked), self._n_points)
        found = np.empty((len(points), asked, len(self._trees)), dtype=np.intp)
        workers = thread_count(len(points), ROWS_PER_THREAD)
        for turn, (tree, metric) in enumerate(zip(self._trees, self._metrics, strict=True)):
            placed = self._placed(points, groups, metric)
            labels = tree.query(placed, asked, distance_upper_bound=GROUP_GAP / 2, workers=workers)
            found[:, :, turn] = labels[1].reshape(-1, asked)
        limits = np.full(len(points), self._n_points) if before is None else before
        if not self._has_groups:
            limits = np.where(groups == 0, limits, 0)
        return _native.first_distinct(found.reshape(len(points), -1), limits, count)

    def _placed(self, points: Floats, groups: Indices, metric: Floats) -> Floats:
        placed = points * metric
        return np.column_stack([placed, groups * GROUP_GAP]) if self._has_groups else placed


def _metrics(covariance: KrigingCovariance) -> list[Floats]:
    n_space, n_axes = covariance.n_space, len(covariance.origin)
    if not covariance.has_further_axes:
        return [np.ones(n_axes)]
    ratios = covariance.components[:, 2] / covariance.components[:, 1]
    return [np.repeat([1, ratio], [n_space, n_axes - n_space]) for ratio in ratios]


def earlier_neighbors(
    covariance: KrigingCovariance, points: Floats, groups: Indices, rows: Indices, count: int
) -> Iterator[tuple[Indices, Indices]]:
    """Yield the ascending `rows` in batches, each row with its nearest among those before it."""
    start, stop = 0, int(GROWTH * count)
    while start < len(points):
        block = rows[slice(*np.searchsorted(rows, [start, stop]))]
        if len(block):
            search = NeighborSearch(covariance, points[:stop], groups[:stop])
            for batch in batches(len(block)):
                some = block[batch]
                yield some, search.nearest(points[some], groups[some], count, before=some)
        start, stop = stop, int(GROWTH * stop) + 1


def batches(n_rows: int, size: int = BATCH) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, n_rows, size))


def distinct_places(points: Floats, groups: Indices) -> tuple[Indices, Indices]:
    """Return one row for each distinct point of each group, and each row's place among those."""
    order = np.lexsort((*points.T, groups))
    is_new = np.ones(len(order), dtype=bool)
    is_new[1:] = np.diff(points[order], axis=0).any(axis=1) | (np.diff(groups[order]) != 0)
    places = np.empty_like(order)
    places[order] = np.cumsum(is_new) - 1
    return order[is_new], places
