"""Labels with a ``y_std``, carried to a transformer's scale without moving their level.

The error is added in y's units, so the logarithm of a noisy label is too low on average, and looks
less precise the lower it came out. Both biases go if the transformer is made straight about an
estimate of the true value, as a generalised linear model does for its working response.
"""

from typing import NamedTuple

import numpy as np

from ffccrf._estimators.regression.transform import LabelTransform
from ffccrf._support.label_noise import variance_beyond_noise
from ffccrf._support.types import Floats

# The labels depend on the guesses' variance, which is estimated from the labels.
_ROUNDS = 6
# Where the inverse is flat, as at a quantile transformer's ties, its slope counts as this share of
# its mean slope.
_LEAST_SLOPE = 0.01


class WorkingLabels(NamedTuple):
    # On the modelled scale.
    values: Floats
    errors: Floats
    # In y's units: the y_std that each label would have had if it had come out as guessed.
    typical_y_std: Floats


def working_labels(
    transform: LabelTransform, y: Floats, y_std: Floats, guess: Floats
) -> WorkingLabels:
    """Exact labels are just transformed. `guess` predicts each label without it, on that scale."""
    plain = transform.checked(y, "y")
    labels, errors, worth = plain, transform.of_errors(y, y_std), np.ones(len(y))
    if not (reach := np.ptp(plain)):
        return WorkingLabels(labels, errors, y_std)
    least_slope = _LEAST_SLOPE * np.median(y[y > y.min()] - y.min()) / reach
    for _ in range(_ROUNDS):
        # The guess was learned from plainly transformed labels, and shares their bias.
        guess = np.clip(guess + np.average(labels - guess, weights=worth), plain.min(), plain.max())
        spread = np.sqrt(variance_beyond_noise(labels - guess, errors**2))
        (expected, at_guess), (_, at_label) = (
            _straightened(transform, centre, spread, least_slope) for centre in (guess, plain)
        )
        surprises = (y - expected) / np.hypot(spread * at_guess, y_std)
        follows = _share_from_label(y_std, at_label / at_guess, surprises)
        errors = y_std / (at_guess ** (1 - follows) * at_label**follows)
        worth = np.maximum(spread**2 / (spread**2 + errors**2), 1e-8)
        start = transform.checked(expected, "y")
        moved = transform.checked(worth * y + (1 - worth) * expected, "y")
        # On a straight line, a wild label would go far enough to upset a model that weighs none.
        labels = np.clip(start + (moved - start) / worth, plain.min() - reach, plain.max() + reach)
    return WorkingLabels(np.where(y_std > 0, labels, plain), errors, errors * at_guess)


def _straightened(
    transform: LabelTransform, centre: Floats, spread: float, least_slope: float
) -> tuple[Floats, Floats]:
    """Return the mean and the slope of the inverse, across one deviation either way."""
    low, high = transform.inverse(centre - spread), transform.inverse(centre + spread)
    slope = np.maximum((high - low) / (2 * spread), least_slope)
    return np.clip((low + high) / 2, *transform.labels), slope


def _share_from_label(y_std: Floats, slope_ratios: Floats, surprises: Floats) -> float:
    """Return 0 if y_std ignores how a label came out, and 1 if it grows as the slope there does.

    Errors that were computed from the labels, such as 10% of each, need the slope at the label.
    """
    noisy = y_std > 0
    centred = surprises[noisy] - surprises[noisy].mean()
    of_errors, of_slopes = np.log([y_std[noisy], slope_ratios[noisy]]) @ centred
    return float(np.clip(of_errors / (of_slopes or np.inf), 0, 1))
