"""Spread onto the grid, blur and gather: at the same points, or at new ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ffccrf._filters.grid.blur import Blur
from ffccrf._filters.grid.pairs import pair_matrix
from ffccrf._filters.grid.stencil import MAX_DIMENSIONS
from ffccrf._filters.grid.tiles import Placement, Tiling
from ffccrf._filters.grid.transfer import Transfer
from ffccrf._filters.interface import Filter, PointCloud, SpreadError
from ffccrf._filters.operator import with_scales
from ffccrf._support.types import Floats

# A grid may hold the larger of these: 1 GiB of nodes, or so many for each point.
MAX_NODES, MAX_NODES_PER_POINT = 2**27, 64
# With no more entries than this, the matrix written out repays its building in about ten products.
_ENTRIES_PER_NODE = 1.0
# While it is built, an entry takes the memory of so many nodes.
_NODES_PER_ENTRY = 4
# Channels, or new points, are taken in parts of about this many nodes, to bound the memory.
_NODES_AT_ONCE = 2**21
# The patches of more channels than this would push each other out of the cache.
_CHANNELS_AT_ONCE = 8


class GridFilter(Filter):
    """The matrix ``S B Sᵀ``, of B-spline weights `S` and a separable blur `B`."""

    def __init__(self, cloud: PointCloud, tol: float) -> None:
        tiling, points = _lay_out(cloud, tol)
        self._transfer, self.n_points, self.n_nodes = (
            Transfer(tiling.stencil, points),
            len(cloud),
            0,
        )
        occupied = len(points.tiles) * tiling.stencil.patch_size
        affordable = _node_limit(len(cloud)) / _NODES_PER_ENTRY
        self._pairs = pair_matrix(tiling, points, min(_ENTRIES_PER_NODE * occupied, affordable))
        if self._pairs is None:
            self._blur = Blur(tiling.stencil, tiling.strides, points.tiles, points.tiles)
            self.n_nodes = self._blur.n_nodes
            _check_size(self.n_nodes, self.n_points)

    def diagonal(self) -> Floats:
        return self._transfer.points.self_weights(self._transfer.stencil)

    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        if self._pairs is not None:
            return (self._pairs @ values).astype(values.dtype, copy=False)
        out = np.empty_like(values)
        self._multiply(values, out, None, None)
        return out

    def add_product(self, values: Floats, out: Floats, factor: float, scale: Floats | None) -> None:
        if self._pairs is not None:
            super().add_product(values, out, factor, scale)
        else:
            self._multiply(values, out, factor, scale)

    def _multiply(
        self, values: NDArray[Any], out: NDArray[Any], factor: float | None, scale: Floats | None
    ) -> None:
        if values.shape != out.shape or len(values) != self.n_points:
            raise ValueError(f"values and out must have one shape, with {self.n_points} rows.")
        if values.ndim == 1:
            values, out = values[:, None], out[:, None]
        channels = range(values.shape[1])
        step = min(max(_NODES_AT_ONCE // max(self.n_nodes, 1), 1), _CHANNELS_AT_ONCE)
        for first in channels[::step]:
            patches = self._blur(self._transfer.spread(values, channels[first:][:step], scale))
            self._transfer.gather(patches, out, first, scale, factor)


class GridEvaluator:
    """The sums of fixed values at new points.

    The values are spread once, and blurred only into the tiles that a call asks about: all the
    tiles within reach could be 27 times as many as hold a point.
    """

    def __init__(self, cloud: PointCloud, values: Floats, tol: float) -> None:
        channels = range(values.shape[1])
        self._tiling, points = _lay_out(cloud, tol)
        self._stencil, self._tiles = self._tiling.stencil, points.tiles
        _check_size(len(self._tiles) * self._stencil.patch_size * len(channels), values.size)
        transfer = Transfer(self._stencil, points)
        self._patches = transfer.spread(np.require(values, np.float64, ["C", "A"]), channels, None)
        self._scales = cloud.scales

    def __call__(self, cloud: PointCloud) -> Floats:
        queries = self._tiling.place_queries(with_scales(cloud, self._scales))
        sums = np.zeros((len(cloud), self._patches.shape[1]))
        step = max(_NODES_AT_ONCE // max(self._stencil.patch_size * sums.shape[1], 1), 1)
        for first in range(0, len(queries.tiles), step):
            part = queries.take(first, first + step)
            blur = Blur(self._stencil, self._tiling.strides, self._tiles, part.tiles)
            Transfer(self._stencil, part).gather(blur(self._patches), sums)
        return sums


def _lay_out(cloud: PointCloud, tol: float) -> tuple[Tiling, Placement]:
    d = len(cloud.columns)
    if not 1 <= d <= MAX_DIMENSIONS:
        raise ValueError(
            f"The grid takes 1 to {MAX_DIMENSIONS} dimensions, not {d}. "
            "Select fewer columns, or use PermutohedralLattice."
        )
    tiling = Tiling(cloud, tol)
    return tiling, tiling.place(cloud)


def _node_limit(n_values: int) -> int:
    return max(MAX_NODES, MAX_NODES_PER_POINT * n_values)


def _check_size(n_nodes: int, n_values: int) -> None:
    limit = _node_limit(n_values)
    if n_nodes > limit:
        raise SpreadError(
            f"The points are so scattered that their grid would take {n_nodes / 2**27:,.1f} GiB, "
            f"past its limit of {limit / 2**27:,.1f} GiB. Use a larger bandwidth, or the lattice, "
            "whose size does not depend on the spread."
        )
