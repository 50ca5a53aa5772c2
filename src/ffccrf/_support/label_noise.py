"""The one meaning of ``y_std``, for the field, the blend, the default models and kriging.

A model misses an exact label by some variance v, and so it misses a label with the error variance
σ² by ``v + σ²``. That label is worth ``v / (v + σ²)`` of an exact one.
"""

import numpy as np

from ffccrf._support.types import Floats, Selection

# Errors that are all noise would leave v at 0. This share of their variance is its floor.
_LEAST_SHARE = 1 / 30
_SCORING_STEPS = 50
# A weight of 0 would make a system singular.
_LEAST_WEIGHT = 1e-30


def label_weights(errors: Floats, noise: Floats, rows: Selection = slice(None)) -> Floats:
    """Return each label's worth, from 0 to 1, given a model's `errors` on some `rows`.

    `noise` is the square of ``y_std``, for all labels. Without a model, pass y less its median.
    """
    variance = variance_beyond_noise(errors, noise[rows])
    return np.maximum(variance / (variance + noise), _LEAST_WEIGHT)


def variance_beyond_noise(errors: Floats, noise: Floats) -> float:
    """Return the likeliest v, if each error has the variance ``v + noise``, by Fisher's scoring."""
    squares, noise = errors**2, np.minimum(noise, 1e300)
    variance = max(float(squares.mean()), 1e-30)
    for _ in range(_SCORING_STEPS):
        weights = ((variance + noise.min()) / (variance + noise)) ** 2
        total, of_noise = (float(weights @ each / weights.sum()) for each in (squares, noise))
        previous, variance = variance, max(total - of_noise, _LEAST_SHARE * total, 1e-30)
        if abs(variance - previous) < 1e-6 * variance:
            break
    return variance
