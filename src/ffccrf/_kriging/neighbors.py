"""Which labels a point is predicted from."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ffccrf._kriging import _native
from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._support.threads import thread_count
from ffccrf._support.types import Floats, Indices

# Groups lie this far apart on an axis of their own, and no search goes half as far.
GROUP_GAP = 1e30
ROWS_PER_THREAD = 1000
# Rows handled at once: their neighbours and weights take a few megabytes.
BATCH = 8192
SORTED_AT_ONCE = 2**20
# A sequence is searched in blocks, each this much longer than all before it.
GROWTH = 1.5
# This share of a row's neighbours counts in full, unless the fade would take less of the way.
# Shorter fades are hardly more accurate, and make steep ramps in the map.
WHOLE_SHARE, LEAST_FADE = 0.5, 0.5


class GroupedTree:
    """A k-d tree whose answers stay within the group that asks."""

    def __init__(self, points: Floats, groups: Indices) -> None:
        self._has_groups = bool(groups.any())
        self._tree = KDTree(self._placed(points, groups), leafsize=24, balanced_tree=False)

    def query(
        self, points: Floats, groups: Indices, count: int, within: float = GROUP_GAP / 2
    ) -> tuple[Indices, Floats]:
        """Return the `count` nearest with their distances: −1 and infinity for any that lack."""
        distances, found = self._tree.query(
            self._placed(points, groups),
            count,
            distance_upper_bound=within,
            workers=thread_count(len(points), ROWS_PER_THREAD),
        )
        found, distances = found.reshape(-1, count), distances.reshape(-1, count)
        if not self._has_groups:
            distances[groups != 0] = np.inf
        found[np.isinf(distances)] = -1
        return found, distances

    def _placed(self, points: Floats, groups: Indices) -> Floats:
        return np.column_stack([points, groups * GROUP_GAP]) if self._has_groups else points


class NeighborSearch:
    """Finds the labels nearest to scaled points, within their group.

    With further axes no one distance will do: a day's level is told by that day's labels, however
    far, and a site's offset by its own, however old. So several distances name theirs in turn.
    """

    def __init__(self, covariance: KrigingCovariance, points: Floats, groups: Indices) -> None:
        self._n_points = len(points)
        self._metrics = [covariance.metric(weight) for weight in covariance.search_weights]
        self._trees = [GroupedTree(points * metric, groups) for metric in self._metrics]

    def nearest(
        self, points: Floats, groups: Indices, count: int, before: Indices | None = None
    ) -> Indices:
        """Return `count` labels for each point, −1 for any that lack; only those `before` it."""
        asked = self._share(count if before is None else GROWTH * count)
        found = [nearest for nearest, _ in self._query(points, groups, asked)]
        limits = np.full(len(points), self._n_points) if before is None else before
        return first_distinct(np.dstack(found).reshape(len(points), -1), limits, count)

    def tapered(self, points: Floats, groups: Indices, count: int) -> tuple[Indices, Floats]:
        """Return `count` labels for each point, and their tapers, which fall from 1 to 0.

        A taper is a continuous function of the point, and is 0 where its label comes or goes.
        """
        answers = self._query(points, groups, self._share(count) + 1)
        found = np.hstack([nearest for nearest, _ in answers])
        ranks = np.hstack([_continuous_ranks(distances) for _, distances in answers])
        order = np.argsort(ranks, axis=1)
        found, ranks = np.take_along_axis(found, order, 1), np.take_along_axis(ranks, order, 1)
        # A label keeps its best rank, and the first that is left out marks where tapers end.
        columns = _native.first_distinct(found, np.full(len(found), self._n_points), count + 1)
        found, ranks = _picked(found, columns, -1), _picked(ranks, columns, 1)
        end = np.maximum(ranks[:, -1:], 1e-100)
        start = np.minimum(ranks[:, [int(WHOLE_SHARE * count)]], (1 - LEAST_FADE) * end)
        return found[:, :-1], np.clip((end - ranks[:, :-1]) / (end - start), 0, 1)

    def _share(self, count: float) -> int:
        """The answers of the distances overlap, so each is asked for more than its share."""
        return int(np.ceil(count / np.sqrt(len(self._trees))))

    def _query(self, points: Floats, groups: Indices, count: int) -> list[tuple[Indices, Floats]]:
        pairs = zip(self._trees, self._metrics, strict=True)
        return [tree.query(points * metric, groups, count) for tree, metric in pairs]


def first_distinct(candidates: Indices, limits: Indices, count: int) -> Indices:
    """Keep each row's first `count` distinct candidates from 0 to below its limit; pad with −1."""
    return _picked(candidates, _native.first_distinct(candidates, limits, count), -1)


def _picked(table: NDArray[Any], columns: Indices, absent: int) -> NDArray[Any]:
    return np.where(columns < 0, absent, np.take_along_axis(table, columns, 1))


def _continuous_ranks(distances: Floats) -> Floats:
    """Map each row's ascending distances to the range from 0 to 1, or to 0 if it is not full."""
    squares = np.where(np.isinf(distances[:, -1:]), 0, distances**2)
    squares = squares - squares[:, :1]
    return squares / np.maximum(squares[:, -1:], 1e-300)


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


def nearby_batches(points: Floats) -> Iterator[Indices]:
    """Yield rows in an order in which each finds the last one's labels still in the cache."""
    for part in batches(len(points), SORTED_AT_ONCE):
        tree = KDTree(points[part], leafsize=64, compact_nodes=False, balanced_tree=False)
        order = part.start + tree.indices
        yield from (order[batch] for batch in batches(len(order)))


def distinct_places(points: Floats, groups: Indices) -> tuple[Indices, Indices]:
    """Return one row for each distinct point of each group, and each row's place among those."""
    order = np.lexsort((*points.T, groups))
    is_new = np.ones(len(order), dtype=bool)
    is_new[1:] = np.diff(points[order], axis=0).any(axis=1) | (np.diff(groups[order]) != 0)
    places = np.empty_like(order)
    places[order] = np.cumsum(is_new) - 1
    return order[is_new], places
