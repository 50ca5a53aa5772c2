"""Neighbours that surround a point, also in a wide gap or between dense clusters."""

from functools import cached_property

import numpy as np

from ffccrf._kriging.labels import KrigingLabels
from ffccrf._kriging.neighbors import GroupedTree, distinct_places, first_distinct
from ffccrf._support.types import Floats, Indices

# The two searches ask for these shares of the neighbours. They overlap, so the shares pass 1.
NEAR_SHARE, WIDE_SHARE = 0.65, 0.5
# A cell is at least this share of the reach of the near search, and under twice that.
CELL_SHARE = 0.6
# Cells are powers of 2 within these, in units of the labels' spread.
LEVELS = (-30, 4)


class SpreadSearch:
    """Finds the nearest labels, and then the nearest of those that each stand for a grid cell.

    In a gap the nearest labels all lie on one rim. The cells are about as wide as those labels are
    far, so the second search takes few from there, and finds the other rims.
    """

    def __init__(self, labels: KrigingLabels) -> None:
        self._labels = labels
        self._tree = GroupedTree(labels.points, labels.groups)
        self._thinned: dict[int, tuple[Indices, GroupedTree]] = {}

    def nearest(self, points: Floats, groups: Indices, count: int) -> Indices:
        """Return `count` labels for each point, and −1 for any that lack."""
        near, reach = self._tree.query(points, groups, int(np.ceil(NEAR_SHARE * count)))
        levels = np.clip(np.frexp(np.minimum(CELL_SHARE * reach[:, -1], 1e3))[1], *LEVELS)
        wide = np.empty((len(points), int(np.ceil(WIDE_SHARE * count))), dtype=np.intp)
        for level in np.unique(levels).tolist():
            (kept, tree), rows = self._thin(level), np.flatnonzero(levels == level)
            found = tree.query(points[rows], groups[rows], wide.shape[1])[0]
            wide[rows] = np.where(found < 0, -1, kept[found])
        limits = np.full(len(points), len(self._labels))
        return first_distinct(np.hstack([near, wide]), limits, count)

    def _thin(self, level: int) -> tuple[Indices, GroupedTree]:
        """Keep each cell's most exact label. Only its own place breaks ties."""
        if level not in self._thinned:
            # Cells nest, so a finer level has all the candidates.
            finer = max((other for other in list(self._thinned) if other < level), default=None)
            kept = self._by_merit if finer is None else self._thinned[finer][0]
            cells = np.floor(np.ldexp(self._labels.points[kept], -level))
            kept = kept[np.sort(distinct_places(cells, self._labels.groups[kept])[0])]
            tree = GroupedTree(self._labels.points[kept], self._labels.groups[kept])
            self._thinned[level] = kept, tree
        return self._thinned[level]

    @cached_property
    def _by_merit(self) -> Indices:
        # Any function of the place will do that varies too quickly to favour a side of a cell.
        points = self._labels.points
        luck = np.sin(1e5 * points @ np.sqrt(2 + np.arange(points.shape[1])))
        return np.lexsort((luck, self._labels.noise))
