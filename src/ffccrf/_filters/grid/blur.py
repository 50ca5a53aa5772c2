"""The blur from the patches of some tiles to those of others, one axis at a time."""

import numpy as np

from ffccrf._filters.grid import _passes
from ffccrf._filters.grid.stencil import Stencil
from ffccrf._support.threads import thread_count
from ffccrf._support.types import Floats, Indices

_NODES_PER_THREAD = 2**15
_SIDES = np.array([-1, 0, 1])


class Blur:
    """Only the tiles that lie on a way from a source to a target are computed.

    Finding them takes time in proportion to the targets, however many sources there are.
    """

    def __init__(
        self, stencil: Stencil, strides: list[int], sources: Indices, targets: Indices
    ) -> None:
        wanted = [targets]
        for stride in strides[:0:-1]:
            wanted.insert(0, np.unique(wanted[0][:, None] + stride * _SIDES))
        self._stencil = stencil
        # For each axis and each tile, the three patches that it reads, or −1.
        self._links: list[Indices] = []
        for tiles, stride in zip(wanted, strides, strict=True):
            links = _places(sources, tiles[:, None] + stride * _SIDES)
            kept = slice(None) if tiles is targets else links.max(axis=1) >= 0
            sources = tiles[kept]
            self._links.append(links[kept])
        self.n_nodes = max(map(len, self._links)) * stencil.patch_size

    def __call__(self, patches: Floats) -> Floats:
        """Map the sources' (tiles, channels, nodes) to the targets'."""
        for links in self._links:
            blurred = np.empty((len(links), *patches.shape[1:]))
            n_threads = thread_count(blurred.size, _NODES_PER_THREAD)
            _passes.blur(self._stencil, links, patches, blurred, n_threads)
            patches = blurred
        return patches


def _places(keys: Indices, wanted: Indices) -> Indices:
    """Return where each wanted key is among the sorted `keys`, or −1."""
    first, after = np.searchsorted(keys, wanted), np.searchsorted(keys, wanted, side="right")
    return np.where(first < after, first, -1)
