"""The spline, the spacing and the blur that reach a given accuracy.

Along one axis the kernel is ``s(x)ᵀ T s(y)``: `s` holds a point's B-spline weights on the nodes,
and `T` is a symmetric band of taps. In several dimensions it is the product over the axes.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import BSpline, PPoly
from scipy.linalg import toeplitz

from ffccrf._support.types import Floats, Indices

MAX_DIMENSIONS = 3
MIN_TOL, MAX_TOL = 1e-9, 0.1

_WIDTHS = (4, 6, 8)
# In bandwidths, each 4% finer than the last, down to what the widest spline needs for `MIN_TOL`.
_SPACINGS = 0.8 * 0.96 ** np.arange(42)
# Measured, in units of one tap of the blur: a point's weight on a node, and moving a node.
_WEIGHT_COST, _BLUR_OVERHEAD = 4, 14
# By dimension: smaller patches would be mostly overlap, and larger ones mostly empty.
_MIN_SIDE = {1: 64, 2: 32, 3: 16}
# Far more frequencies than there are taps, and more places in a cell than the error has ripples.
_FREQUENCIES, _PLACES = 4096, 16
# More than Horner's rule can lose to rounding, so that no weight comes out negative.
_WEIGHT_FLOOR = 2.0**-48


@dataclass(frozen=True, eq=False)
class Stencil:
    """How points meet the grid.

    Space is cut into tiles of `cells` cells a side. A tile's points touch a patch of `side` nodes
    a side, which overlaps the next tile's, and the blur reaches no patch beyond that one.
    """

    d: int
    spacing: float  # in bandwidths
    spline: Floats  # (width, width): each node's weight as a polynomial, highest power first
    taps: Floats  # from the centre outwards
    side: int

    @property
    def cells(self) -> int:
        return self.side - len(self.spline) + 1

    @property
    def patch_size(self) -> int:
        return self.side**self.d

    @property
    def reach(self) -> int:
        """The most cells between two points that meet."""
        return len(self.taps) + len(self.spline) - 2

    def weights(self, offsets: Floats) -> Floats:
        """Return the (n, width) weights on the nodes, from places along one axis in cells."""
        return np.vander(offsets - np.floor(offsets), len(self.spline)) @ self.spline

    def between(self, first: Floats, second: Floats, cells_apart: Indices) -> Floats:
        """Return one axis's kernel between pairs of points, from their weights."""
        width = len(self.spline)
        band = _band(self.taps, 2 * self.reach + width)[self.reach :][:width]
        blocks = sliding_window_view(band, width, axis=1).swapaxes(0, 1)[cells_apart + self.reach]
        return np.einsum("pi,pi->p", first, np.einsum("pij,pj->pi", blocks, second))

    def self_weights(self, offsets: Floats) -> Floats:
        """Return the kernel between each point and itself, from its (d, n) places in cells."""
        width = len(self.spline)
        products = self.spline @ _band(self.taps, width) @ self.spline.T
        powers = np.add.outer(np.arange(width), np.arange(width))
        polynomial = np.bincount(powers.ravel(), products.ravel())
        return np.polyval(polynomial, offsets - np.floor(offsets)).prod(axis=0)


def cheapest_stencil(tol: float, d: int, density: float) -> Stencil:
    """Choose for so many points a unit volume: a wider spline costs more, but needs fewer nodes."""

    def cost(stencil: Stencil) -> float:
        nodes = (stencil.side / stencil.cells / stencil.spacing) ** d / density
        taps = 2 * len(stencil.taps) + _BLUR_OVERHEAD
        return _WEIGHT_COST * len(stencil.spline) ** d + nodes * d * taps

    return min(stencils(tol, d), key=cost)


@lru_cache
def stencils(tol: float, d: int) -> list[Stencil]:
    """Return each spline's coarsest stencil whose kernel is within `tol` of the Gaussian."""
    # The axes' errors add up, and half of `tol` is kept for sums in which values cancel.
    allowed, found = tol / (2 * d), []
    for spline in map(_spline, _WIDTHS):
        for spacing in _SPACINGS:
            taps = _shortest_taps(spline, spacing, allowed)
            if taps is not None:
                least = max(_MIN_SIDE[d], len(taps) - 1 + 2 * (len(spline) - 1))
                # The blur takes nodes four at a time, and lines of them eight at a time.
                side = least + -least % (8 if d == 2 else 4)
                found.append(Stencil(d, float(spacing), spline, taps, side))
                break
    return found


def _spline(width: int) -> Floats:
    pieces = PPoly.from_spline(BSpline.basis_element(np.arange(width + 1.0)))
    # A point's first node lies farthest behind it, under the spline's last piece.
    spline = pieces.c.take(np.searchsorted(pieces.x, np.arange(width)[::-1]), axis=1)
    spline[-1] += _WEIGHT_FLOOR
    return spline


def _shortest_taps(spline: Floats, spacing: float, allowed: float) -> Floats | None:
    """Return the fewest taps whose kernel is within `allowed`, if any are at this spacing."""
    # The Gaussian's spectrum, divided by the splines' on the way in and on the way out.
    frequencies = np.fft.rfftfreq(_FREQUENCIES)
    gaussian = np.sqrt(2 * np.pi) / spacing * np.exp(-2 * (np.pi * frequencies / spacing) ** 2)
    ideal = np.fft.irfft(gaussian / np.sinc(frequencies) ** (2 * len(spline)))
    shortest = None
    # The search starts where the Gaussian has fallen to a tenth of the error.
    for count in range(int(np.sqrt(2 * np.log(10 / allowed)) / spacing) + 2, 1, -1):
        taps = _made_positive(ideal[:count])
        if _largest_error(spline, spacing, taps) > allowed:
            break
        shortest = taps
    return shortest


def _made_positive(taps: Floats) -> Floats:
    """Return the nearby taps that have no negative entry and no negative eigenvalue."""
    taps = np.maximum(taps, 0)
    lowest = (2 * np.fft.rfft(taps, _FREQUENCIES).real - taps[0]).min()
    # A little more than is lacking, for the minima between the frequencies.
    taps[0] -= 1.01 * min(lowest, 0)
    return taps


def _largest_error(spline: Floats, spacing: float, taps: Floats) -> float:
    """Compare the kernel with the Gaussian, from the places in one cell to all within reach."""
    width, places = len(spline), np.linspace(0, 1, _PLACES + 1)
    n_cells = len(taps) + width
    weights = np.vander(places, width) @ spline
    blurred = weights @ _band(taps, n_cells + width - 1)[:width]
    kernel = sliding_window_view(blurred, width, axis=1) @ weights.T
    distances = np.arange(n_cells)[:, None] + places - places[:, None, None]
    return float(np.abs(kernel - np.exp(-0.5 * (spacing * distances) ** 2)).max())


def _band(taps: Floats, size: int) -> Floats:
    return toeplitz(np.pad(taps, (0, size))[:size])
