"""Filling the gaps of a picture from its own known pixels."""

import numpy as np
from scipy.ndimage import gaussian_filter

from ffccrf._support.types import Floats, Mask
from ffccrf.image._resampling import rough_fill
from ffccrf.image._sliding_dct import shrink_patches

# Falling thresholds, in units of the picture's usual deviation.
THRESHOLDS = np.geomspace(2, 0.3, 8)


def filled(picture: Floats, known: Mask) -> Floats:
    """Return the picture, whose usual deviation is 1, with its gaps filled.

    A smooth guess comes first. Edges and texture then grow into the gaps, as the weak cosine
    coefficients are dropped and the known pixels put back, in turn (Guleryuz, 2006).
    """
    weights, values = known.astype(np.float64), np.where(known, picture.clip(-1e5, 1e5), 0)
    [rough], _ = rough_fill([values], weights)
    guess = (gaussian_filter(values, 1) + 1e-2 * rough) / (gaussian_filter(weights, 1) + 1e-2)
    for threshold in THRESHOLDS:
        guess = shrink_patches(np.where(known, values, guess), None, 8, 2, threshold)
    return np.where(known, picture, guess)
