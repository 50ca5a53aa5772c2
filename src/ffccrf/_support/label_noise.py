"""The one meaning of ``y_std``, for the field, the blend, the default models and kriging.

A model misses an exact label by some variance v, and so it misses a label with the error variance
σ² by ``v + σ²``. That label is worth ``v / (v + σ²)`` of an exact one.
"""

import numpy as np
from scipy.stats import chi2

from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats, Selection

# Errors that are all noise would leave v at 0. This share of their variance is its floor.
_LEAST_SHARE = 1 / 30
_SCORING_STEPS = 50
# A weight of 0 would make a system singular.
_LEAST_WEIGHT = 1e-30
# Errors whose squares are clearly below this share of the labels' noise contradict it.
_OVERSTATED_SHARE, _FALSE_ALARMS = 0.75, 1e-3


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


def is_overstated(errors: Floats, noise: Floats) -> bool:
    """Whether held-out errors, which include the labels' noise, are clearly smaller than it."""
    # An exact label counts as an error of five deviations, so a few others may have any noise.
    ratios = np.full(len(errors), 25.0)
    np.divide(errors**2, noise, out=ratios, where=errors**2 < 25 * noise)
    return bool(ratios.sum() < _OVERSTATED_SHARE * chi2.ppf(_FALSE_ALARMS, len(errors)))


def warn_if_overstated(errors: Floats, y_std: Floats) -> None:
    if is_overstated(errors, y_std**2):
        warn_user(
            f"y_std is larger than the labels allow: it is typically {np.median(y_std):.3g}, but "
            f"the other rows predict a label to within {errors.std():.3g}, its measurement error "
            "included. The labels count for too little, and the intervals may be wrong. Pass "
            "standard deviations in the units of y, not variances or percentages."
        )
