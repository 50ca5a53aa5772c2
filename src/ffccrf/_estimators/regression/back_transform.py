"""Making predictions under a transformer add up to the labels, in the units of y.

Where the modelled errors are far from normal, as with many zeros under a logarithm, a sliver of
their upper tail decides the mean of y. A right forecast has the labels' own distribution when its
rows are pooled. So the pooled held-out forecasts are mapped onto the labels, quantile by quantile.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from ffccrf._estimators.regression.candidates import Bases, CandidateField
from ffccrf._estimators.regression.distribution import Distribution
from ffccrf._estimators.regression.transform import LabelTransform
from ffccrf._gaussian.error_shape import ErrorShape, quadrature
from ffccrf._gaussian.label_noise import given_the_others
from ffccrf._support.label_noise import label_weights
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Indices

_MAX_ROWS, _N_FOLDS, _N_KNOTS = 10_000, 5, 65


def matched_to_labels(
    transform: LabelTransform,
    bases: Bases,
    y_std: Floats | None,
    rows: Indices,
    held_out: Distribution,
) -> LabelTransform:
    """Return the transform with that map, if the plain inverse misses the labels' total.

    `y_std` is in the units of y, and must not depend on how a label came out.
    """
    sample = np.random.default_rng(0).permutation(sample_rows(len(rows), _MAX_ROWS))
    rows, (scores, weights) = rows[sample], quadrature()
    if len(rows) < 2 * _N_FOLDS:
        return transform
    forecasts = held_out.modelled(scores, sample)
    y, labels, worth = bases.rows.given_y[rows], bases.data.y[rows], np.ones(len(rows))  # type: ignore[index]
    everyone, means = np.arange(len(rows)), np.empty(len(rows))

    def matched(among: Indices) -> LabelTransform:
        return replace(transform, knots=_knots(forecasts[among], weights, labels[among]))

    if y_std is not None:
        guess = matched(everyone).of_forecasts(forecasts) @ weights
        worth = label_weights(y - guess, y_std[rows] ** 2)
        labels = transform.checked(_like_true_values(y, worth, guess), "y")
    for test in np.array_split(everyone, _N_FOLDS):
        means[test] = matched(np.delete(everyone, test)).of_forecasts(forecasts[test]) @ weights
    errors, plain_errors = means - y, transform.inverse(forecasts) @ weights - y
    # The map is learned from the labels, and adds their noise where the inverse is right as it is.
    bias, chance = abs(worth @ plain_errors), np.linalg.norm(worth * errors)
    standard_errors = 1 if worth @ errors**2 < worth @ plain_errors**2 else 3
    return matched(everyone) if bias > standard_errors * chance else transform


def given_other_labels(bases: Bases, field: CandidateField) -> tuple[Indices, Distribution]:
    """Return the training rows as an uncalibrated field forecasts each from all the others."""
    errors, variance = given_the_others(field.nodes, field.learned.weights)
    centre, shape = field.nodes.labels - errors, ErrorShape.normal()
    forecasts = Distribution(centre, variance, 0.0, centre, shape, bases.label_scale, None)
    return np.arange(len(errors)), forecasts


def _like_true_values(y: Floats, worth: Floats, guess: Floats) -> Floats:
    """Draw noisy labels towards their guesses, until they spread as little as the truth does."""
    above, guess = y - y.min(), np.maximum(guess - y.min(), 0)
    guess *= worth @ above / (worth @ guess or 1.0)
    return np.minimum(y.min() + guess + np.sqrt(worth) * (above - guess), y.max())


def _knots(forecasts: Floats, weights: Floats, labels: Floats) -> Floats:
    """Return the quantiles of the pooled forecasts and of the labels, as two rows."""
    shares = ndtr(ndtri(0.5 / len(labels)) * np.linspace(1, -1, _N_KNOTS))
    order = np.argsort(forecasts, axis=None)
    masses = weights[order % len(weights)] / len(labels)
    pooled = np.interp(shares, np.cumsum(masses) - masses / 2, forecasts.ravel()[order])
    return np.array([pooled, np.quantile(labels, shares, method="hazen")])
