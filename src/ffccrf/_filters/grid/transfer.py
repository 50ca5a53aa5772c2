"""Moving values between points and the patches of their tiles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ffccrf._filters.grid import _passes
from ffccrf._filters.grid.stencil import Stencil
from ffccrf._filters.grid.tiles import Placement
from ffccrf._support.threads import thread_count
from ffccrf._support.types import Floats

_WEIGHTS_PER_THREAD = 2**18


class Transfer:
    """The B-spline weights of sorted points. `spread` and `gather` are each other's transpose."""

    def __init__(self, stencil: Stencil, points: Placement) -> None:
        self.stencil, self.points = stencil, points
        self._bounds, self._tiles = points.runs()
        # A tile's further runs get spare patches, so no two threads write to one. The order of
        # the sums then does not depend on the threads either.
        further = np.flatnonzero(np.diff(self._tiles) == 0) + 1
        self._crowded = self._tiles[further]
        self._slots = self._tiles.copy()
        self._slots[further] = len(points.tiles) + np.arange(len(further))

    def spread(self, values: NDArray[Any], channels: range, scale: Floats | None) -> Floats:
        """Return the (tiles, channels, nodes) sums of some columns of ``scale * values``."""
        n_tiles = len(self.points.tiles)
        patches = np.empty((len(self._slots), len(channels), self.stencil.patch_size))
        runs = self.stencil, self.points, self._bounds, self._slots
        _passes.spread(*runs, patches, values, channels.start, scale, self._threads(patches))
        for tile, spare in zip(self._crowded, patches[n_tiles:], strict=True):
            patches[tile] += spare
        return patches[:n_tiles]

    def gather(
        self,
        patches: Floats,
        out: NDArray[Any],
        first_channel: int = 0,
        scale: Floats | None = None,
        factor: float | None = None,
    ) -> None:
        """Set columns of `out` to `scale` times the grid's values, or add `factor` times that."""
        runs = self.stencil, self.points, self._bounds, self._tiles
        _passes.gather(*runs, patches, out, first_channel, scale, factor, self._threads(patches))

    def _threads(self, patches: Floats) -> int:
        weights = len(self.points.rows) * len(self.stencil.spline) ** self.stencil.d
        return thread_count(weights * patches.shape[1], _WEIGHTS_PER_THREAD)
