"""Amounts that cannot be negative, such as people, whose densities are often very skewed."""

import numpy as np
from scipy.stats import skew

from ffccrf._downscaling.cells import Cells
from ffccrf._downscaling.places import Places, Smoother
from ffccrf._support.types import Floats

_ROOTS, _MOST_SKEW = (1, 2, 4), 0.5
# In cell widths, and how often each is used.
_RESCALING_BANDWIDTHS = {0.5: 5, 0.2: 20}


def root_to_model(densities: Floats) -> int:
    """Return the lowest root of the densities that is not skewed.

    On the plain scale, one city would make the map ring through all the countryside around it.
    """
    scaled = densities / densities.max()
    is_even = np.ptp(scaled) < 1e-6
    return next((r for r in _ROOTS if is_even or skew(scaled ** (1 / r)) < _MOST_SKEW), _ROOTS[-1])


def densities_of(roots: Floats, root: int, cells: Cells, places: Places) -> Floats:
    """Undo the root, cut off negative values, and rescale smoothly until the means hold again."""
    values, means = np.maximum(roots, 0) ** root, cells.means[cells.known]

    def ratios() -> Floats:
        found = cells.averages @ values
        return cells.to_rows(
            np.divide(means, found, out=np.ones(len(means)), where=(found > 0) & (means > 0)), 1
        )

    if root > 1 or roots.min() < 0:
        for bandwidth, n_rounds in _RESCALING_BANDWIDTHS.items():
            smoother = Smoother(places.cloud(bandwidth))
            for _ in range(n_rounds):
                values *= smoother(ratios())
    # A cell that is far smaller than its neighbours may have been lost to rounding.
    is_lost = cells.averages @ values == 0
    values += cells.to_rows(means * is_lost)
    return values * ratios() * (cells.means != 0)[cells.codes]


def deviations_of(densities: Floats, of_roots: Floats, root: int, cells: Cells) -> Floats:
    """Carry standard deviations from the modelled scale to that of the densities."""
    centres = densities ** (1 / root)
    spans = (centres + of_roots) ** root - np.maximum(centres - of_roots, 0) ** root
    # The rows of a cell whose sum is 0 are known.
    return np.where(cells.means[cells.codes] == 0, 0, spans / 2)
