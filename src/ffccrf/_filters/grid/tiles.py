"""Which tile each point lies in, and where in it."""

from dataclasses import dataclass
from math import prod

import numpy as np

from ffccrf._filters.grid.stencil import Stencil, cheapest_stencil
from ffccrf._filters.interface import PointCloud, SpreadError
from ffccrf._filters.operator import non_finite_error
from ffccrf._support.types import Floats, Indices

# In bandwidths. The lattice, which makes the coarse level, takes a little more.
_MAX_SPREAD = 1e8
# Over a wider spread than this many times `tol`, rounding a coordinate would use `tol` up.
_SPREAD_PER_TOL = 2.0**48
# Empty tiles around a group: a new point may lie in the first, and then looks into the second.
_MARGIN = 2
# In bandwidths: about what a cloud's last tiles add to its width.
_RIM = 5
# A crowded tile is cut into runs of at most this many points, for the threads to share.
_RUN = 2**15


@dataclass(frozen=True, eq=False)
class Placement:
    """Points in the order of their tiles."""

    tiles: Indices  # the keys of the tiles that hold a point, ascending
    starts: Indices  # (len(tiles) + 1,): where each tile's points start
    rows: Indices  # each point's row in its cloud
    offsets: Floats  # (d, n): its place within its tile, in cells

    @classmethod
    def sort(cls, keys: Indices, offsets: Floats) -> "Placement":
        # NumPy sorts keys of up to 16 bits in linear time.
        narrow = keys.astype(np.min_scalar_type(keys.max(initial=0)))
        rows = np.argsort(narrow, kind="stable")
        ordered = narrow[rows]
        changes = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
        starts = np.unique(np.concatenate([[0, len(keys)], changes]))
        return cls(keys[rows[starts[:-1]]], starts, rows, offsets.take(rows, axis=1))

    def take(self, first: int, stop: int) -> "Placement":
        """Return the points of a range of tiles."""
        starts = self.starts[first : stop + 1]
        part = slice(starts[0], starts[-1])
        offsets = np.ascontiguousarray(self.offsets[:, part])
        return Placement(self.tiles[first:stop], starts - starts[0], self.rows[part], offsets)

    def self_weights(self, stencil: Stencil) -> Floats:
        """Return the matrix's diagonal, in the order of the cloud's rows."""
        weights = np.empty(len(self.rows))
        weights[self.rows] = stencil.self_weights(self.offsets)
        return weights

    def runs(self) -> tuple[Indices, Indices]:
        """Return the bounds of the runs of points, and the place of each run's tile."""
        bounds = np.union1d(self.starts, np.arange(0, len(self.rows), _RUN))
        return bounds, np.searchsorted(self.starts, bounds[:-1], side="right") - 1


class Tiling:
    """The map from points to tiles. Each group has a grid of its own, from its lowest corner.

    A tile's key is linear in its coordinates and its group, so a neighbour is one stride away.
    """

    def __init__(self, cloud: PointCloud, tol: float) -> None:
        self._labels = np.zeros(1, np.intp) if cloud.groups is None else np.unique(cloud.groups)
        self._corners, extents = _boxes(cloud, self._codes(cloud), max(len(self._labels), 1))
        with np.errstate(over="ignore"):
            spreads = extents * cloud.scales
        if not spreads.max() <= min(_MAX_SPREAD, _SPREAD_PER_TOL * tol):
            raise _too_wide(spreads.max())
        self.stencil = stencil = cheapest_stencil(tol, len(spreads), _density(cloud, spreads))
        self._cells, self._factors = stencil.cells, np.array(cloud.scales) / stencil.spacing
        self._counts = [int(cells / self._cells) + 1 for cells in extents * self._factors]
        radices = [count + 2 * _MARGIN for count in self._counts]
        if prod(radices) * len(self._labels) > np.iinfo(np.intp).max:
            raise _too_wide(spreads.max())
        *self.strides, self._group_stride = (prod(radices[:k]) for k in range(stencil.d + 1))

    def place(self, cloud: PointCloud) -> Placement:
        """Sort the points that the tiling was made for."""
        codes = self._codes(cloud)
        return Placement.sort(*self._locate(self._positions(cloud, codes), codes))

    def place_queries(self, cloud: PointCloud) -> Placement:
        """Sort new points, and leave out those with NaN, too far away or of an unknown group."""
        codes = self._codes(cloud)
        known = np.isin(0 if cloud.groups is None else cloud.groups, self._labels)
        positions = self._positions(cloud, codes)
        ends = (np.array(self._counts)[:, None] + 1) * self._cells
        near = np.flatnonzero(
            known & ((positions >= -self._cells) & (positions < ends)).all(axis=0)
        )
        codes = codes if np.ndim(codes) == 0 else codes[near]
        found = Placement.sort(*self._locate(positions.take(near, axis=1), codes))
        return Placement(found.tiles, found.starts, near[found.rows], found.offsets)

    def cells_of(self, points: Placement) -> tuple[Indices, Indices]:
        """Return the (d, n) cells of placed points, and their groups' codes."""
        groups, keys = np.divmod(points.tiles.repeat(np.diff(points.starts)), self._group_stride)
        above = np.array([*self.strides[1:], self._group_stride])[:, None]
        tiles = keys % above // np.array(self.strides)[:, None]
        return tiles * self._cells + points.offsets.astype(np.intp), groups

    def _codes(self, cloud: PointCloud) -> Indices:
        """Return each group's place among the labels; for a cloud without groups, one place."""
        groups = np.array(0) if cloud.groups is None else cloud.groups
        return np.searchsorted(self._labels[:-1], groups)

    def _positions(self, cloud: PointCloud, codes: Indices) -> Floats:
        """Return the (d, n) distances from the corner of each point's group, in cells."""
        positions = np.empty((len(cloud.columns), len(cloud)))
        with np.errstate(over="ignore", invalid="ignore"):
            for column, corners, out in zip(cloud.columns, self._corners, positions, strict=True):
                np.subtract(column, corners[codes], out=out, dtype=np.float64)
            positions *= self._factors[:, None]
        return positions

    def _locate(self, positions: Floats, codes: Indices) -> tuple[Indices, Floats]:
        """Return the tiles' keys, and turn `positions` into places within the tiles."""
        keys = np.zeros(positions.shape[1], np.intp)
        keys += codes * self._group_stride + _MARGIN * sum(self.strides)
        for position, stride in zip(positions, self.strides, strict=True):
            tile = np.floor(position / self._cells)
            keys += tile.astype(np.intp) * stride
            position -= tile * self._cells
        # Rounding must not push a point out of its tile, nor the native code out of its patch.
        return keys, np.clip(positions, 0, np.nextafter(self._cells, 0), out=positions)


def _boxes(cloud: PointCloud, codes: Indices, n_groups: int) -> tuple[Floats, Floats]:
    """Return the (d, n_groups) lowest corners, and the widest group's extent along each axis."""
    if not all(np.isfinite(column).all() for column in cloud.columns):
        raise non_finite_error()
    shape = len(cloud.columns), n_groups
    lows, highs = np.full(shape, np.inf), np.full(shape, -np.inf)
    for column, low, high in zip(cloud.columns, lows, highs, strict=True):
        if n_groups == 1:
            low[:], high[:] = column.min(initial=np.inf), column.max(initial=-np.inf)
        else:
            column = column.astype(np.float64, copy=False)
            np.minimum.at(low, codes, column)
            np.maximum.at(high, codes, column)
    with np.errstate(over="ignore"):
        return lows, (highs - lows).max(axis=1, initial=0.0)


def _density(cloud: PointCloud, spreads: Floats) -> float:
    """Guess the points a unit volume. A large box may be mostly empty, so it is 1 at least."""
    if cloud.groups is not None:
        return 1.0  # a group's sums must not depend on the other groups
    return max(1.0, len(cloud) / np.prod(spreads + _RIM))


def _too_wide(spread: float) -> SpreadError:
    return SpreadError(
        f"The points' spread of {spread:.3g} bandwidths is more than the grid can resolve. "
        "Remove the outliers or use a larger bandwidth."
    )
