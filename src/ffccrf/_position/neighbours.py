"""The nearest labelled rows of a place, within its graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats, Fold, Indices, Selection
from ffccrf._table.positions import Positions
from ffccrf._table.sphere import EARTH_RADIUS_KM, on_sphere

# Graphs lie this far apart on an axis of their own: further than any two points of one graph.
_GRAPH_GAP = 1e30


@dataclass(frozen=True)
class PositionAxes(Stored):
    """A matrix's columns of position: first `n_space` that form a line or a plane, then others.

    A step of one `scale` is equally far in each. `on_sphere`, the plane is latitude and longitude.
    """

    columns: tuple[int, ...]
    scales: tuple[float, ...]
    n_space: int
    on_sphere: bool = False
    # The same columns as the user names them.
    positions: Positions | None = None

    @property
    def dates(self) -> tuple[int, ...]:
        return self.columns[len(self.columns) - len((self.positions or Positions()).time) :]

    @property
    def place(self) -> tuple[int, ...]:
        return tuple(j for j in self.columns[: self.n_space] if j not in self.dates)

    @property
    def units(self) -> Floats:
        """What a step of 1 along each axis of the `points` is. On the sphere it is kilometres."""
        scales = np.array(self.scales)
        if not self.on_sphere:
            return scales
        return np.append(np.full(3, np.radians(scales[0]) * EARTH_RADIUS_KM), scales[2:])

    def points(self, encoded: Floats) -> Floats:
        values, scales = encoded[:, list(self.columns)], np.array(self.scales)
        if self.on_sphere:
            sphere = np.degrees(on_sphere(*values[:, :2].T)) / EARTH_RADIUS_KM
            values = np.column_stack([*sphere, values[:, 2:]])
            scales = np.append(scales[0], scales)
        # Squared distances must stay finite, and short of the gap between graphs.
        with np.errstate(over="ignore"):
            return np.clip(values / scales, -1e20, 1e20)


class Neighbours(NamedTuple):
    """Each row's neighbours, nearest first. Where there are too few, the distance is infinite."""

    rows: Indices
    distances: Floats

    @classmethod
    def none(cls, n_rows: int, count: int) -> "Neighbours":
        return cls(np.zeros((n_rows, count), np.intp), np.full((n_rows, count), np.inf))

    def presence(self, weights: Floats | None) -> Floats:
        """Return the weight of each neighbour's label, and 0 where there is none."""
        return np.isfinite(self.distances) * (1.0 if weights is None else weights[self.rows])

    def shares(self, weights: Floats | None, softness: float = 2.0) -> Floats:
        """Return each neighbour's share in an average, which falls off with its rank.

        Ranks need no bandwidth, and follow the density of the labels. A higher `softness` spreads
        the shares over more of them.
        """
        shares = self.presence(weights) * (np.arange(self.rows.shape[1]) + softness) ** -1.5
        return shares / (shares.sum(axis=1, keepdims=True) + 1e-300)

    def averager(self, n_labels: int, weights: Floats | None, softness: float = 2.0) -> csr_array:
        """Return the `shares` as a matrix, for many columns of labels."""
        shares, (n_rows, count) = self.shares(weights, softness), self.rows.shape
        starts = np.arange(0, shares.size + 1, count)
        return csr_array((shares.ravel(), self.rows.ravel(), starts), shape=(n_rows, n_labels))


@dataclass(frozen=True)
class Places(Stored):
    """Points, with NaN where a row has no position, and the graph of each."""

    points: Floats
    groups: Indices | None

    def take(self, rows: Selection) -> "Places":
        return Places(self.points[rows], None if self.groups is None else self.groups[rows])

    def joined_by(self, other: "Places") -> "Places":
        groups = None if self.groups is None else np.concatenate([self.groups, other.groups])
        return Places(np.vstack([self.points, other.points]), groups)

    def nearest(self, new: "Places", count: int, own: Indices | None = None) -> Neighbours:
        """Find among these places the neighbours of `new` ones, but for each one's `own` row."""
        found = Neighbours.none(len(new.points), count)
        (placed, tree), (asked, points) = self._tree, new._located()
        if not (len(placed) and len(asked)):
            return found
        ranks = np.arange(1, count + 1 + (own is not None))
        distances, rows = tree.query(points, ranks, distance_upper_bound=_GRAPH_GAP / 2)
        rows = placed[np.minimum(rows, len(placed) - 1)]
        if own is not None:
            # From its own row on, each neighbour moves up by one.
            passed = np.logical_or.accumulate(rows == own[asked, None], axis=1)[:, :-1]
            rows, distances = (np.where(passed, v[:, 1:], v[:, :-1]) for v in (rows, distances))
        found.rows[asked], found.distances[asked] = rows, distances
        return found

    def nearest_others(self, count: int, folds: list[Fold] | None) -> Neighbours:
        """Find each place's neighbours in its fold's training rows, or else in all other rows."""
        if folds is None:
            return self.nearest(self, count, own=np.arange(len(self.points)))
        found = Neighbours.none(len(self.points), count)
        for train, test in folds:
            if len(train):
                rows, found.distances[test] = self.take(train).nearest(self.take(test), count)
                found.rows[test] = train[rows]
        return found

    def _located(self) -> tuple[Indices, Floats]:
        placed = np.flatnonzero(np.isfinite(self.points).all(axis=1))
        points = self.points[placed]
        if self.groups is not None:
            points = np.column_stack([points, _GRAPH_GAP * self.groups[placed]])
        return placed, points

    @cached_property
    def _tree(self) -> tuple[Indices, KDTree]:
        placed, points = self._located()
        return placed, KDTree(points, balanced_tree=False, compact_nodes=False)
