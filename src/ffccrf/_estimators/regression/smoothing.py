"""Each training row's value given all labels, its own included.

The other labels give a row a normal prior, whose variance is calibrated on these very errors. Its
own label, with its measurement error, is the likelihood.
"""

from typing import NamedTuple

import numpy as np
from scipy.integrate import trapezoid

from ffccrf._base_models.blend import fit_blend
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._estimators.parameters import runner_of
from ffccrf._estimators.regression.candidates import Bases, CandidateField
from ffccrf._estimators.regression.settings import RegressionOptions, mean_request
from ffccrf._estimators.regression.transform import LabelTransform
from ffccrf._gaussian.calibration import Evidence, HeldOut, fit_curve
from ffccrf._gaussian.label_noise import credible_noise, given_noisy_others, given_the_others
from ffccrf._support.label_noise import warn_if_overstated
from ffccrf._support.types import Floats, Indices
from ffccrf._table.repeats import find_repeats

# A typical label's weight on its own row, as a share of that of the row's other terms.
_TRUSTS = (0.3, 0.03)
# Under a transformer, the posterior is summed over these normal scores of prior and likelihood.
_SCORES = np.linspace(-8, 8, 41)
_BLOCK_ROWS, _TABLE_SIZE = 2_048, 4_096


class Moments(NamedTuple):
    mean: Floats
    std: Floats


def smoothed(
    options: RegressionOptions,
    bases: Bases,
    field: CandidateField,
    transform: LabelTransform | None,
) -> Moments:
    """Return the posterior in y's own units."""
    y, y_std = bases.rows.given_y, bases.rows.given_y_std
    assert y is not None
    assert y_std is not None
    rows, originals = _distinct_rows(bases, y)
    prior = _given_other_labels(options, bases, field, rows)
    prior = Moments(prior.mean[originals], prior.std[originals])
    guess = prior.mean if transform is None else transform.of_forecasts(prior.mean)
    warn_if_overstated((y - guess)[rows], y_std[rows])
    if transform is None:
        trust = prior.std / np.hypot(prior.std, y_std)
        return Moments(y + (1 - trust**2) * (prior.mean - y), trust * y_std)
    # A table of the way back to y's units can be read in both directions.
    low, high = bases.data.y.min(), bases.data.y.max()
    margin = high - low or 1.0
    modelled = np.linspace(low - margin, high + margin, _TABLE_SIZE)
    values = np.maximum.accumulate(transform.of_forecasts(modelled))
    # A label stays as it is if floats cannot resolve its likelihood, or the table misses it.
    is_noisy = y_std > 1e-9 * (np.abs(y) + np.median(np.abs(y)))
    noisy = np.flatnonzero(is_noisy & (np.abs(y - np.clip(y, values[0], values[-1])) < 4 * y_std))
    mean, std = y.copy(), y_std.copy()
    for rows in np.array_split(noisy, len(noisy) // _BLOCK_ROWS + 1):
        columns = (each[rows, None] for each in (*prior, y, y_std))
        mean[rows], std[rows] = _integrated(modelled, values, *columns)
    return Moments(mean, std)


def _distinct_rows(bases: Bases, y: Floats) -> tuple[Indices, Indices]:
    """Return one of each row's copies, which share its error, and every row's place among those."""
    repeats = find_repeats(bases.data.table, y)
    if repeats is None or not repeats.are_copies:
        return np.arange(len(y)), np.arange(len(y))
    _, rows, places = np.unique([repeats.sets, y], True, True, axis=1)
    return rows, places.ravel()


def _given_other_labels(
    options: RegressionOptions, bases: Bases, field: CandidateField, rows: Indices
) -> Moments:
    """Predict each exact label from all the others, on the modelled scale.

    Several leave-one-out predictions are blended, since the best reach depends on the noise.
    """
    nodes, scale, weights = field.nodes.take(rows), bases.label_scale, field.learned.weights
    counts = np.ones(len(nodes)) if nodes.counts is None else nodes.counts
    nearest, variance = given_the_others(nodes, weights)
    candidates = [nearest, nodes.labels - nodes.blend]
    if weights[len(bases.models) :].any():
        request, runner = mean_request(options, weights, bases.data.seed), runner_of(options)
        unit = 0.5 / np.median(variance) / counts.mean()
        candidates += [given_noisy_others(nodes, request, t * unit, runner) for t in _TRUSTS]
    # The folds hid many labels from the base models, but kriging can leave out just one, unless it
    # has copies.
    models = bases.models if len(rows) == len(field.nodes) else []
    if kriged := next(filter(None, (model.leave_one_out(bases.rows) for model in models)), None):
        assert kriged.variance is not None
        candidates.append(nodes.labels - scale.standardized(kriged.values[rows]))
        variance = kriged.variance[rows] / scale.scale**2 + 1e-24
    counted = [BasePrediction(each * np.sqrt(counts), None) for each in candidates]
    errors = fit_blend(counted, np.zeros(len(nodes))) @ candidates
    mean = nodes.labels - errors
    covariates = {"level": mean, "alone": np.log(variance), "narrowing": np.zeros(len(mean))}
    evidence = Evidence(variance, covariates, {})
    noise = credible_noise(errors, nodes.noise)
    curve, _ = fit_curve(HeldOut(errors, noise, evidence, np.arange(len(mean))))
    return Moments(scale.restored(mean), scale.scale * np.sqrt(curve.usual(evidence)))


def _integrated(
    modelled: Floats, table: Floats, centre: Floats, spread: Floats, y: Floats, y_std: Floats
) -> Moments:
    """The prior is normal on the modelled scale, and the measurement error in y's units."""
    of_label = np.interp(y + y_std * _SCORES, table, modelled)
    points = np.sort(np.hstack([centre + spread * _SCORES, of_label]), axis=1)
    values = np.interp(points, modelled, table)
    misfits = np.minimum(np.abs(values - y) / y_std, 1e100)
    logs = -0.5 * (((points - centre) / spread) ** 2 + misfits**2)
    density = np.exp(logs - logs.max(axis=1, keepdims=True))
    density /= trapezoid(density, points)[:, None]
    mean = trapezoid(density * values, points)
    return Moments(mean, np.sqrt(trapezoid(density * (values - mean[:, None]) ** 2, points)))
