"""Labels with a ``y_std``, carried to a transformer's scale without moving their level.

The error is added in y's units, so the logarithm of a noisy label is too low on average, and looks
less precise the lower it came out. Both biases go if the transformer is made straight about an
estimate of the true value, as a generalised linear model does for its working response.
"""

import numpy as np

from ffccrf._estimators.regression.transform import LabelTransform
from ffccrf._support.label_noise import variance_beyond_noise
from ffccrf._support.types import Floats

# A label's worth depends on the slope at the true value, whose estimate depends on that worth.
_ROUNDS = 5


def working_labels(
    transform: LabelTransform, y: Floats, y_std: Floats, guess: Floats
) -> tuple[Floats, Floats]:
    """Return the labels and their errors on the modelled scale. Exact labels are just transformed.

    `guess` is a prediction of each label on that scale, made without it.
    """
    plain = transform.checked(y, "y")
    guess = np.clip(guess, plain.min(), plain.max())
    labels, errors = plain, transform.of_errors(transform.inverse(guess), y_std)
    for _ in range(_ROUNDS):
        variance = variance_beyond_noise(labels - guess, errors**2)
        worth = np.maximum(variance / (variance + errors**2), 1e-8)
        expected = sum(transform.inverse(guess + step * np.sqrt(variance)) for step in (-1, 1)) / 2
        expected = np.clip(expected, *transform.labels)
        truth = worth * y + (1 - worth) * expected
        start, moved = transform.checked(expected, "y"), transform.checked(truth, "y")
        # On a straight line, a wild label would go far enough to upset a model that weighs none.
        reach = np.ptp(plain)
        labels = np.clip(start + (moved - start) / worth, plain.min() - reach, plain.max() + reach)
        errors = _whatever_the_outcome(transform.of_errors(truth, y_std), moved - guess)
    return np.where(y_std > 0, labels, plain), errors


def _whatever_the_outcome(errors: Floats, surprises: Floats) -> Floats:
    """Remove the trend by which labels that came out high count for more, or for less."""
    noisy = errors > 0
    centred = surprises[noisy] - surprises[noisy].mean() if noisy.any() else surprises[noisy]
    slope = centred @ np.log(errors[noisy]) / (centred @ centred or 1.0)
    errors[noisy] *= np.exp(-slope * centred)
    return errors
