"""Which labels a point is predicted from."""

from collections.abc import Iterator

import numpy as np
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


class GroupedTree:
    """A k-d tree whose answers stay within the group that asks."""

    def __init__(self, points: Floats, groups: Indices) -> None:
        self._has_groups = bool(groups.any())
        self._tree = KDTree(self._placed(points, groups), leafsize=24, balanced_tree=False)

    def query(self, points: Floats, groups: Indices, count: int) -> tuple[Indices, Floats]:
        """Return the `count` nearest, −1 for any that lack, and the distance of the last."""
        distances, found = self._tree.query(
            self._placed(points, groups),
            count,
            distance_upper_bound=GROUP_GAP / 2,
            workers=thread_count(len(points), ROWS_PER_THREAD),
        )
        found = found.reshape(-1, count)
        found[found == self._tree.n] = -1
        if not self._has_groups:
            found[groups != 0] = -1
        return found, distances.reshape(-1, count)[:, -1]

    def _placed(self, points: Floats, groups: Indices) -> Floats:
        return np.column_stack([points, groups * GROUP_GAP]) if self._has_groups else points


class NeighborSearch:
    """Finds the labels nearest to scaled points, within their group.

    With further axes no one distance will do: a day's level is told by that day's labels, however
    far, and a site's offset by its own, however old. So several distances name theirs in turn.
    """

    def __init__(self, covariance: KrigingCovariance, points: Floats, groups: Indices) -> None:
        self._n_points = len(points)
        is_space = np.arange(points.shape[1]) < covariance.n_space
        self._metrics = [np.where(is_space, 1, weight) for weight in covariance.search_weights]
        self._trees = [GroupedTree(points * metric, groups) for metric in self._metrics]

    def nearest(
        self, points: Floats, groups: Indices, count: int, before: Indices | None = None
    ) -> Indices:
        """Return `count` labels for each point, −1 for any that lack; only those `before` it."""
        # Their answers overlap, so each is asked for more than its share.
        asked = int(np.ceil(count / np.sqrt(len(self._trees)) * (1 if before is None else GROWTH)))
        found = [
            tree.query(points * metric, groups, asked)[0]
            for tree, metric in zip(self._trees, self._metrics, strict=True)
        ]
        limits = np.full(len(points), self._n_points) if before is None else before
        return _native.first_distinct(np.dstack(found).reshape(len(points), -1), limits, count)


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
