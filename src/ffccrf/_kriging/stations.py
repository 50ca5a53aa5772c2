"""A fixed set of sites that is visited again and again: which points lie there, and neighbours."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.labels import KrigingLabels
from ffccrf._kriging.neighbors import GroupedTree, NeighborSearch, distinct_places
from ffccrf._support.types import Floats, Indices, Mask

SAME_SITE = 1e-9  # as in matern.hpp
# Rounding to single precision moves a number by up to 6e-8 of its size. On the sphere, two angles
# of up to 360 degrees move a point by up to 3e-7 of the radius.
ROUNDING = 4e-7
# A point is never moved by more than this share of the usual distance between sites.
MOST_SHIFT = 0.02


class Sites:
    """The distinct places in space of some labels with scaled points."""

    def __init__(self, covariance: KrigingCovariance, labels: KrigingLabels) -> None:
        self._covariance, self._space = covariance, slice(covariance.n_space)
        firsts = distinct_places(labels.points[:, self._space], labels.groups)[0]
        self._places, self._groups = labels.points[firsts, self._space], labels.groups[firsts]
        self._tree = GroupedTree(self._places, self._groups)

    def holds(self, points: Floats, groups: Indices) -> Mask:
        return self._tree.query(points[:, self._space], groups, 1, SAME_SITE)[0][:, 0] >= 0

    def snapped(self, points: Floats, groups: Indices) -> Floats:
        """Put a point on its site if the two differ as float32 and float64 coordinates do."""
        site = self._tree.query(points[:, self._space], groups, 1, self._tolerance)[0][:, 0]
        points = points.copy()
        points[site >= 0, self._space] = self._places[site[site >= 0]]
        return points

    @cached_property
    def _tolerance(self) -> float:
        origin, transform = self._covariance.origin, self._covariance.transform
        center = np.abs(origin[self._space]) @ np.abs(transform[self._space, self._space])
        size = np.linalg.norm(center) + np.quantile(np.linalg.norm(self._places, axis=1), 0.99)
        spacings = self._tree.query(self._places, self._groups, 2)[1][:, -1]
        return float(min(ROUNDING * size, MOST_SHIFT * np.quantile(spacings, 0.5, method="lower")))


class StationSearch:
    """Finds a block of sites and times for a station, and one time's labels for a new site.

    Other times tell how a station differs from its neighbours. For a site without labels they add
    little to what the same stations measured at its own time, and would crowd other stations out.
    """

    def __init__(self, covariance: KrigingCovariance, labels: KrigingLabels) -> None:
        self._covariance, self._labels = covariance, labels
        self._sites = Sites(covariance, labels)

    @cached_property
    def blocks(self) -> NeighborSearch:
        return NeighborSearch(self._covariance, self._labels.points, self._labels.groups)

    @cached_property
    def at_once(self) -> NeighborSearch:
        assert self._covariance.new_site_weight is not None
        covariance = replace(self._covariance, search_weights=(self._covariance.new_site_weight,))
        return NeighborSearch(covariance, self._labels.points, self._labels.groups)

    def is_new(self, points: Floats, groups: Indices) -> Mask:
        return ~self._sites.holds(points, groups)

    def nearest(self, points: Floats, groups: Indices, count: int) -> Indices:
        """Return up to `count` labels for each point, and −1 for any that lack."""
        is_new, half = self.is_new(points, groups), (count + 1) // 2
        found = np.full((len(points), half if is_new.all() else count), -1, dtype=np.intp)
        if is_new.any():
            found[is_new, :half] = self.at_once.nearest(points[is_new], groups[is_new], half)
        if not is_new.all():
            found[~is_new] = self.blocks.nearest(points[~is_new], groups[~is_new], count)
        return found
