"""Each training row's value given all labels, its own included.

The other labels give a row a normal prior, whose variance is calibrated on these very errors. Its
own label, with its measurement error, is the likelihood.
"""

from typing import NamedTuple

import numpy as np
from scipy.integrate import trapezoid
from sklearn.utils import gen_batches

from ffccrf._base_models.blend import fit_blend
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._estimators.regression.candidates import Bases, CandidateField
from ffccrf._estimators.regression.transform import LabelTransform
from ffccrf._gaussian.calibration import Evidence, HeldOut, fit_curve
from ffccrf._gaussian.label_noise import credible_noise, given_the_others, is_overstated
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats

# Under a transformer, the posterior is summed over these normal scores of prior and likelihood.
_SCORES = np.linspace(-8, 8, 41)
_BLOCK_ROWS = 2_048


class Moments(NamedTuple):
    mean: Floats
    std: Floats


def smoothed(bases: Bases, field: CandidateField, transform: LabelTransform | None) -> Moments:
    """Return the posterior in y's own units."""
    y, y_std = bases.rows.given_y, bases.rows.given_y_std
    assert y is not None
    assert y_std is not None
    prior = _given_other_labels(bases, field)
    _warn_if_overstated(
        y - (prior.mean if transform is None else transform.inverse(prior.mean)), y_std
    )
    if transform is None:
        trust = prior.std / np.hypot(prior.std, y_std)
        return Moments(y + (1 - trust**2) * (prior.mean - y), trust * y_std)
    mean, std = y.copy(), y_std.copy()
    # Floats cannot resolve a narrower likelihood, and such a label is as good as exact.
    noisy = np.flatnonzero(y_std > 1e-9 * (np.abs(y) + np.median(np.abs(y))))
    for block in gen_batches(len(noisy), _BLOCK_ROWS) if len(noisy) else ():
        rows = noisy[block]
        columns = (values[rows, None] for values in (*prior, y, y_std))
        mean[rows], std[rows] = _integrated(transform, *columns)
    return Moments(mean, std)


def _given_other_labels(bases: Bases, field: CandidateField) -> Moments:
    """Predict each exact label from all the others, on the modelled scale."""
    nodes, scale = field.nodes, bases.label_scale
    errors, variance = given_the_others(nodes, field.learned.weights)
    # The folds hid many labels from the base models, but kriging can leave out just one.
    if kriged := next(filter(None, (m.leave_one_out(bases.rows) for m in bases.models)), None):
        assert kriged.variance is not None
        both = np.array([errors, nodes.labels - scale.standardized(kriged.values)])
        counted = both if nodes.counts is None else both * np.sqrt(nodes.counts)
        shares = fit_blend([BasePrediction(each, None) for each in counted], np.zeros(len(nodes)))
        errors, variance = shares @ both, kriged.variance / scale.scale**2 + 1e-24
    mean = nodes.labels - errors
    covariates = {"level": mean, "alone": np.log(variance), "narrowing": np.zeros(len(mean))}
    evidence = Evidence(variance, covariates, {})
    noise = credible_noise(errors, nodes.noise)
    curve, _ = fit_curve(HeldOut(errors, noise, evidence, np.arange(len(mean))))
    return Moments(scale.restored(mean), scale.scale * np.sqrt(curve.usual(evidence)))


def _integrated(
    transform: LabelTransform, centre: Floats, spread: Floats, y: Floats, y_std: Floats
) -> Moments:
    """The prior is normal on the modelled scale, and the measurement error in y's units."""
    of_label = transform.of_predictions((y + y_std * _SCORES).ravel()).reshape(len(y), -1)
    points = np.sort(np.hstack([centre + spread * _SCORES, of_label]), axis=1)
    values = transform.inverse(points)
    logs = -0.5 * (
        ((points - centre) / spread) ** 2 + np.minimum(np.abs(values - y) / y_std, 1e100) ** 2
    )
    density = np.exp(logs - logs.max(axis=1, keepdims=True))
    density /= trapezoid(density, points)[:, None]
    mean = trapezoid(density * values, points)
    return Moments(mean, np.sqrt(trapezoid(density * (values - mean[:, None]) ** 2, points)))


def _warn_if_overstated(errors: Floats, y_std: Floats) -> None:
    if is_overstated(errors, y_std**2):
        warn_user(
            f"y_std is larger than the labels allow: it is typically {np.median(y_std):.3g}, but "
            f"the other rows predict a label to within {errors.std():.3g}, its measurement error "
            "included. The labels count for too little, and the intervals may be wrong. Pass "
            "standard deviations in the units of y, not variances or percentages."
        )
