"""Neighbours where a fixed set of sites is visited again and again."""

from dataclasses import replace

import numpy as np

from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.labels import KrigingLabels
from ffccrf._kriging.neighbors import GroupedTree, NeighborSearch, distinct_places
from ffccrf._support.types import Floats, Indices

SAME_SITE = 1e-9  # as in matern.hpp


class StationSearch:
    """Finds a block of sites and times for a station, and one time's labels for a new site.

    Other times tell how a station differs from its neighbours. For a site without labels they add
    little to what the same stations measured at its own time, and would crowd other stations out.
    """

    def __init__(self, covariance: KrigingCovariance, labels: KrigingLabels) -> None:
        assert covariance.new_site_weight is not None
        self._space = slice(covariance.n_space)
        places, groups = labels.points[:, self._space], labels.groups
        firsts = distinct_places(places, groups)[0]
        self._sites = GroupedTree(places[firsts], groups[firsts])
        self._blocks = NeighborSearch(covariance, labels.points, groups)
        at_once = replace(covariance, search_weights=(covariance.new_site_weight,))
        self._at_once = NeighborSearch(at_once, labels.points, groups)

    def nearest(self, points: Floats, groups: Indices, count: int) -> Indices:
        """Return up to `count` labels for each point, and −1 for any that lack."""
        is_new = self._sites.query(points[:, self._space], groups, 1)[1] >= SAME_SITE
        half = (count + 1) // 2
        found = np.full((len(points), half if is_new.all() else count), -1, dtype=np.intp)
        for search, rows, size in (self._at_once, is_new, half), (self._blocks, ~is_new, count):
            if rows.any():
                found[rows, :size] = search.nearest(points[rows], groups[rows], size)
        return found
