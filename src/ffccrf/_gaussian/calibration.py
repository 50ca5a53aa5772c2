"""Fitting a model's variance to the errors of held-out predictions.

A row's calibrated variance is the model's variance, times a factor for each covariate of its error,
plus a part for each kind of extrapolation. A factor is piecewise linear in logarithms, and constant
beyond the values that were seen.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.stats import chi2

from ffccrf._gaussian.error_shape import ErrorShape
from ffccrf._learning.outliers import outlier_limit
from ffccrf._support.label_noise import variance_beyond_noise
from ffccrf._support.sampling import sample_rows
from ffccrf._support.significance import standard_error
from ffccrf._support.types import Floats, Indices, Selection

# A few dozen numbers need no more rows than this.
_MAX_ROWS = 20_000
# A factor gets one straight piece for so many rows, up to the most that its covariate may have.
_ROWS_PER_PIECE = 150
# Student's t with these degrees of freedom keeps a few wild errors from bending the factors. Its
# squared scale is this share of the variance of the Gaussian errors that it fits best.
_FREEDOM, _SQUARED_SCALE = 8.0, 0.82
# The nats that a covariate must gain, beside one for each of its pieces.
_LEAST_GAIN = 1.0
# Weights, bandwidths and a covariance were fitted to the held-out rows, and used up about so many.
_SPENT_ROWS = 6
# However heavy the tails, a deviation stays within about a tenth of the errors' own.
_LEAST_COVERING = 0.8
# The prior deviation of a piece's rise in log variance, and of an extrapolation's log weight.
_RISE_DEVIATION, _WEIGHT_DEVIATION = 0.7, 2.0


class _Rule(NamedTuple):
    pieces: int
    slopes: tuple[float, float] = (-np.inf, np.inf)
    # The shares of rows below the first knot, and above the last.
    tails: tuple[float, float] = (0.004, 0.004)
    # How far the knots move from the rows' quantiles towards even spacing.
    evenness: float = 0.0


_RULES = {
    # The log of the distance to the nearest labels. A sparse part has few rows, but needs pieces.
    "distance": _Rule(4, (0.0, np.inf), evenness=0.5),
    # The log of the model's variance, but for the other rows of the call. A slope above −1 keeps
    # intervals wider far from labels.
    "alone": _Rule(2, (-0.75, 2.0)),
    # The prediction itself.
    "level": _Rule(6),
    # The log of the base models' squared disagreement. It plunges wherever two of them cross, which
    # would draw a sharp line on a map.
    "disagreement": _Rule(3, (0.0, np.inf), (0.2, 0.004)),
    # The log of the field's variance, where the model's variance is kriging's.
    "field": _Rule(2, (0.0, np.inf)),
    # The log of the factor by which the other rows of the call narrow the field's variance. All
    # rows of a dense call lie at its end, which a few lucky clusters must not decide.
    "narrowing": _Rule(4, tails=(0.1, 0.1)),
}


class Evidence(NamedTuple):
    """What is known of some rows' errors without their labels."""

    variance: Floats
    # By the names of `_RULES`.
    covariates: dict[str, Floats]
    # For each kind, the variance that it adds unless held-out errors say otherwise.
    extrapolation: dict[str, Floats]

    def take(self, rows: Selection) -> "Evidence":
        parts = ({name: values[rows] for name, values in part.items()} for part in self[1:])  # type: ignore[union-attr]
        return Evidence(self.variance[rows], *parts)


class VarianceCurve(NamedTuple):
    gain: float
    # For each covariate, its knots and the log of its factor at them.
    factors: dict[str, tuple[Floats, Floats]]
    extrapolation_weights: dict[str, float]
    # Narrowing beyond this is undone, and left to its factor.
    narrowest: float = -np.inf

    def usual(self, evidence: Evidence) -> Floats:
        """Return the variance but for extrapolation."""
        logs = np.maximum(self.narrowest - evidence.covariates["narrowing"], 0.0)
        for name, (knots, values) in self.factors.items():
            logs += np.interp(evidence.covariates[name], knots, values)
        return self.gain * evidence.variance * np.exp(logs, out=logs)

    def added(self, evidence: Evidence) -> Floats | float:
        weights, parts = self.extrapolation_weights, evidence.extrapolation
        return sum((weights.get(name, 1.0) * part for name, part in parts.items()), 0.0)


class HeldOut(NamedTuple):
    errors: Floats
    # The variance of each label's own measurement error, which predictions do not describe.
    noise: Floats
    evidence: Evidence
    # Errors of the same number may be alike: those of a site, of a day, or of one row's copies.
    sets: Indices


def fit_curve(sample: HeldOut, trusted: float = 0.0) -> tuple[VarianceCurve, ErrorShape]:
    """Add the covariates that earn their place, one by one, and then set the gain.

    Other rows are taken to narrow a variance only down to the `trusted` quantile of the sample.
    """
    if not len(sample.errors):
        return VarianceCurve(1.0, {}, {}), ErrorShape.normal()
    rows = sample_rows(len(sample.errors), _MAX_ROWS)
    errors, noise, evidence, sets = sample
    errors, noise, evidence, _ = sample = HeldOut(
        errors[rows], noise[rows], evidence.take(rows), sets[rows]
    )
    narrowest = float(np.quantile(evidence.covariates["narrowing"], trusted))
    _, variance = _levelled(VarianceCurve(1.0, {}, {}, narrowest), sample, 1.0)
    worth = _independent_share(errors**2 / variance, sample.sets)
    n_rows, knots = worth * len(errors), dict[str, Floats]()
    curve, loss = _fit_factors(sample, knots, narrowest, worth)
    for name in (name for name in _RULES if name in evidence.covariates):
        places = _knots(evidence.covariates[name], _RULES[name], n_rows)
        if len(places) > 1:
            trial, trial_loss = _fit_factors(sample, knots | {name: places}, narrowest, worth)
            if loss - trial_loss > _LEAST_GAIN + len(places) - 1:
                curve, loss, knots = trial, trial_loss, knots | {name: places}

    _, variance = _levelled(curve, sample, worth)
    scaled, share = errors / np.sqrt(variance), 1 - noise / variance
    covering = _covering_factor(scaled, share, n_rows)
    # The errors of labels that are mostly noise have the shape of that noise.
    clean, level = share > 0.5, evidence.covariates["level"]
    shape = ErrorShape.fit(scaled[clean] / np.sqrt(covering), level[clean], worth)
    # The margin for few errors comes after the shape, which would otherwise undo it.
    n_spent = _SPENT_ROWS + 1 + sum(len(places) - 1 for places in knots.values())
    unspent = sample._replace(errors=errors * np.sqrt(1 + n_spent / n_rows))
    return curve._replace(gain=covering * _levelled(curve, unspent, worth)[0]), shape


def _independent_share(squares: Floats, sets: Indices) -> float:
    """Return how much of an independent row each is worth: one over the design effect."""
    sizes = np.minimum(squares, 9.0)
    sizes -= sizes.mean()
    within_sets = standard_error(sizes, sets)
    share = (standard_error(sizes) / within_sets) ** 2 if within_sets else 0.0
    return float(np.clip(share, len(np.unique(sets)) / len(sets), 1))


def _knots(covariate: Floats, rule: _Rule, n_rows: float) -> Floats:
    pieces = int(np.clip(n_rows // _ROWS_PER_PIECE, 1, rule.pieces))
    # Closer together towards the ends, where errors change most.
    steps = np.cos(np.linspace(np.pi, 0, pieces + 1))
    places = np.quantile(covariate, np.interp(steps, [-1, 1], [rule.tails[0], 1 - rule.tails[1]]))
    places += rule.evenness * (np.linspace(places[0], places[-1], pieces + 1) - places)
    return places[np.diff(places, prepend=-np.inf) > 1e-6]


def _fit_factors(
    sample: HeldOut, knots: dict[str, Floats], narrowest: float, worth: float
) -> tuple[VarianceCurve, float]:
    """Return the most probable curve with these knots, and minus its log posterior."""
    errors, noise, evidence, _ = sample
    plain = VarianceCurve(1.0, {}, {}, narrowest).usual(evidence)
    squares = errors**2 + 1e-12 * evidence.variance
    ramps, bounds = [np.ones(len(errors))], [(-60.0, 60.0)]
    for name, places in knots.items():
        covariate, (least, most) = evidence.covariates[name], _RULES[name].slopes
        for low, high in pairwise(places):
            ramps.append(np.clip((covariate - low) / (high - low), 0, 1))
            bounds.append((max(least * (high - low), -20), min(most * (high - low), 20)))
    means = np.append(0, np.mean(ramps, axis=1)[1:])
    design = np.array(ramps) - means[:, None]
    parts = np.reshape([*evidence.extrapolation.values()], (-1, len(errors)))
    deviations = np.repeat(
        [np.inf, _RISE_DEVIATION, _WEIGHT_DEVIATION], [1, len(ramps) - 1, len(parts)]
    )

    def loss(x: Floats) -> tuple[float, Floats]:
        usual = plain * np.exp(x[: len(ramps)] @ design)
        weights = np.exp(x[len(ramps) :])
        variance = usual + weights @ parts + noise
        ratio = squares / (_FREEDOM * _SQUARED_SCALE * variance)
        value = 0.5 * worth * np.sum(np.log(variance) + (_FREEDOM + 1) * np.log1p(ratio))
        slope = 0.5 * worth * (1 - (_FREEDOM + 1) * ratio / (1 + ratio)) / variance
        gradient = np.append(design @ (slope * usual), weights * (parts @ slope))
        return value + 0.5 * np.sum((x / deviations) ** 2), gradient + x / deviations**2

    start = np.zeros(len(deviations))
    start[0] = np.log(np.median(squares / evidence.variance))
    bounds += [(-20.0, 5.0)] * len(parts)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7)
    rises = np.split(
        found.x[1:], np.cumsum([len(places) - 1 for places in knots.values()], dtype=int)
    )
    factors = {
        name: (places, np.append(0, np.cumsum(rise)))
        for (name, places), rise in zip(knots.items(), rises, strict=False)
    }
    weights = dict(zip(evidence.extrapolation, np.exp(rises[-1]).tolist(), strict=True))
    gain = float(np.exp(found.x[0] - found.x[: len(ramps)] @ means))
    return VarianceCurve(gain, factors, weights, narrowest), float(found.fun)


def _levelled(curve: VarianceCurve, sample: HeldOut, worth: float) -> tuple[float, Floats]:
    """Return a gain with a margin for its own error, and the errors' variances at the likeliest."""
    errors, noise, evidence, _ = sample
    unit = curve._replace(gain=1.0).usual(evidence)
    rest = (curve.added(evidence) + noise) / unit
    sizes = np.sqrt(errors**2 / unit + 1e-12)
    deviations = np.sqrt(variance_beyond_noise(sizes, rest) + rest)
    sizes = np.minimum(sizes, deviations * outlier_limit(sizes / deviations))
    likeliest = variance_beyond_noise(sizes, rest)
    # Without noise this adds four rows' worth, as Student's t does. Where the labels' noise
    # explains the errors, the rest is not 0 but unknown, and is left at 1.4 standard errors.
    squared_error = 2 / (worth * np.sum((likeliest + rest) ** -2.0))
    gain = likeliest / 2 + np.sqrt(likeliest**2 / 4 + 2 * squared_error)
    return float(gain), (likeliest + rest) * unit


def _covering_factor(scaled: Floats, share: Floats, n_rows: float) -> float:
    """With heavy tails, the likeliest variance makes intervals too wide.

    Go most of the way to the one whose 90% interval holds 90%, which costs little likelihood, as
    far as there are errors to tell it and they are not the labels' noise.
    """
    squares = np.minimum(np.abs(scaled), outlier_limit(scaled)) ** 2 + 1e-12
    factor = np.quantile(squares, 0.9) / chi2.ppf(0.9, 1) / squares.mean()
    return float(max(factor ** (0.75 * share.mean() * n_rows / (n_rows + 30)), _LEAST_COVERING))
