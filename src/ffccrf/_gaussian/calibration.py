"""Fitting a model's variance to the errors of held-out predictions.

A row's calibrated variance is its reference variance, times a factor for each clue to its error,
plus a part for each kind of novelty. A factor is piecewise linear in logarithms, and constant
beyond the clues that were seen.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.stats import chi2

from ffccrf._gaussian.error_shape import ErrorShape
from ffccrf._learning.outliers import outlier_limit
from ffccrf._support.pickling import Stored
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Selection

# A row with this share of its edges at labels follows the second curve alone.
_FULL_SUPPORT = 0.1
# A few dozen numbers need no more rows than this.
_MAX_ROWS = 20_000
# A factor gets one straight piece for so many rows, up to the most that its clue may have.
_ROWS_PER_PIECE = 150
# Student's t with these degrees of freedom keeps a few wild errors from bending the factors.
_FREEDOM = 8.0
# The nats that a clue must gain, beside one for each of its pieces.
_LEAST_GAIN = 1.0
# Other rows are taken to narrow a variance as they do at this quantile of the held-out rows, and
# further only as far as the errors show. Known rows, in the second curve, are trusted throughout.
_TRUSTED_NARROWING = (0.75, 0.004)
# Few errors understate a variance: by about four rows' worth as Student found, and by another six
# since weights, bandwidths and a covariance were fitted to the same rows.
_SPENT_ROWS = 10
# That of guessing one label by another, in units of y's own.
_CREDIBLE_VARIANCE = 2.0
# The prior deviation of a piece's rise in log variance, and of the log of a novelty's weight.
_RISE_DEVIATION, _NOVELTY_DEVIATION = 0.7, 2.0


class _Rule(NamedTuple):
    pieces: int
    slopes: tuple[float, float] = (-np.inf, np.inf)
    # The share of rows below the first knot, and above the last.
    tail: float = 0.004


_RULES = {
    # The log of the reference, but for the other rows of the call. A slope above −1 keeps
    # intervals wider far from labels.
    "alone": _Rule(2, (-0.75, 2.0)),
    # The prediction itself.
    "level": _Rule(6),
    # The log of the base models' squared disagreement.
    "disagreement": _Rule(3, (0.0, np.inf)),
    # The log of the field's variance, where the reference is a base model's own.
    "field": _Rule(2, (0.0, np.inf)),
    # The log of the factor by which the other rows of the call narrow the field's variance. All
    # rows of a dense call lie at its end, which a few lucky clusters must not decide.
    "narrowing": _Rule(4, tail=0.1),
}


@dataclass(frozen=True)
class Evidence:
    """What is known of some rows' errors without their labels."""

    reference: Floats
    # The share of a row's edges that end at labels.
    support: Floats
    # By the names of `_RULES`.
    clues: dict[str, Floats]
    # For each kind of novelty, the variance that it adds unless held-out errors say otherwise.
    novelty: dict[str, Floats]

    def take(self, rows: Selection) -> "Evidence":
        clues, novelty = ({k: v[rows] for k, v in d.items()} for d in (self.clues, self.novelty))
        return Evidence(self.reference[rows], self.support[rows], clues, novelty)

    def clue(self, name: str) -> Floats:
        # Only the curves of format 1 ask for the reference itself.
        return np.log(self.reference) if name == "reference" else self.clues[name]


@dataclass(frozen=True)
class VarianceCurve(Stored):
    gain: float
    # For each clue, its knots and the log of its factor at them.
    factors: dict[str, tuple[Floats, Floats]]
    novelty_weights: dict[str, float]
    # Narrowing beyond this is undone, and left to its factor.
    narrowest: float = -np.inf

    def usual(self, evidence: Evidence) -> Floats:
        """Return the variance but for novelty."""
        logs = np.maximum(self.narrowest - evidence.clues["narrowing"], 0.0)
        for name, (knots, values) in self.factors.items():
            logs += np.interp(evidence.clue(name), knots, values)
        return self.gain * evidence.reference * np.exp(logs, out=logs)

    def added(self, evidence: Evidence) -> Floats | float:
        weights = self.novelty_weights
        return sum((weights.get(name, 1.0) * part for name, part in evidence.novelty.items()), 0.0)


@dataclass(frozen=True)
class Calibration(Stored):
    """One curve, or one for rows without labelled neighbours and one for rows with them."""

    curves: tuple[VarianceCurve, ...]
    shape: ErrorShape = ErrorShape.normal()  # noqa: RUF009
    # Whether the reference counts the labels alone, and not the other rows of a call.
    from_labels: bool = False
    # Whether the reference is a base model's own variance, and not the field's.
    from_base: bool = False
    # The greatest reference among the held-out rows that have a credible variance.
    farthest: float = np.inf

    def variances(self, evidence: Evidence) -> tuple[Floats, Floats | float]:
        """Return the variance but for novelty, and what novelty adds."""
        first, *others = self.curves
        usual = first.usual(evidence)
        for second in others:
            share = np.clip(evidence.support / _FULL_SUPPORT, 0, 1)
            usual = usual ** (1 - share) * second.usual(evidence) ** share
        if not self.from_base and (beyond := evidence.reference > self.farthest).any():
            # Without links a field's variance is 1 / 2α, which is huge if α has collapsed. No
            # guess need be worse than the labels' mean, whose variance is 1.
            at_edge = usual[beyond] * self.farthest / evidence.reference[beyond]
            usual[beyond] = np.minimum(usual[beyond], np.maximum(at_edge, 1.0))
        return usual, first.added(evidence)


class HeldOut(NamedTuple):
    errors: Floats
    # The variance of each label's own measurement error, which predictions do not describe.
    noise: Floats
    evidence: Evidence


def fit_calibration(samples: list[HeldOut], *, from_labels: bool, from_base: bool) -> Calibration:
    samples = [_thinned(sample) for sample in samples]
    curves = tuple(map(_fit_curve, samples, _TRUSTED_NARROWING))
    errors, noise, evidence = samples[0]
    if not len(errors):
        return Calibration(curves, from_labels=from_labels, from_base=from_base)
    own = curves[0].usual(evidence) + curves[0].added(evidence)
    # The errors of labels that are mostly noise have the shape of that noise.
    clean = noise <= own
    shape = ErrorShape.fit((errors / np.sqrt(own + noise))[clean], evidence.clues["level"][clean])
    farthest = max(map(_farthest, curves, samples))
    return Calibration(curves, shape, from_labels, from_base, farthest)


def _farthest(curve: VarianceCurve, sample: HeldOut) -> float:
    """Leave out rows without links, whose huge variances would exempt every row from the limit."""
    if not len(sample.errors):
        return 0.0
    usual = curve.usual(sample.evidence)
    is_credible = usual <= max(_CREDIBLE_VARIANCE, np.median(usual))
    return float(sample.evidence.reference[is_credible].max())


def _thinned(sample: HeldOut) -> HeldOut:
    rows = sample_rows(len(sample.errors), _MAX_ROWS)
    return HeldOut(sample.errors[rows], sample.noise[rows], sample.evidence.take(rows))


def _fit_curve(sample: HeldOut, trusted: float) -> VarianceCurve:
    """Add the clues that earn their place, one by one, and then set the level."""
    if not len(sample.errors):
        return VarianceCurve(1.0, {}, {})
    knots: dict[str, Floats] = {}
    narrowest = float(np.quantile(sample.evidence.clues["narrowing"], trusted))
    curve, loss = _fit_factors(sample, knots, narrowest)
    for name in (name for name in _RULES if name in sample.evidence.clues):
        places = _knots(sample.evidence.clue(name), _RULES[name])
        if len(places) > 1:
            trial, trial_loss = _fit_factors(sample, knots | {name: places}, narrowest)
            if loss - trial_loss > _LEAST_GAIN + len(places) - 1:
                curve, loss, knots = trial, trial_loss, knots | {name: places}
    n_parameters = sum(len(places) - 1 for places in knots.values()) + 1
    return _levelled(curve, sample, n_parameters)


def _knots(clue: Floats, rule: _Rule) -> Floats:
    pieces = int(np.clip(len(clue) // _ROWS_PER_PIECE, 1, rule.pieces))
    # Closer together towards the ends, where errors change most.
    shares = 0.5 - (0.5 - rule.tail) * np.cos(np.linspace(0, np.pi, pieces + 1))
    places = np.quantile(clue, shares)
    return places[np.diff(places, prepend=-np.inf) > 1e-6]


def _fit_factors(
    sample: HeldOut, knots: dict[str, Floats], narrowest: float
) -> tuple[VarianceCurve, float]:
    """Return the most probable curve with these knots, and minus its log posterior."""
    errors, noise, evidence = sample
    reference = VarianceCurve(1.0, {}, {}, narrowest).usual(evidence)
    squares = errors**2 + 1e-12 * evidence.reference
    ramps, bounds = [np.ones(len(errors))], [(-60.0, 60.0)]
    for name, places in knots.items():
        clue, (least, most) = evidence.clue(name), _RULES[name].slopes
        for low, high in pairwise(places):
            ramps.append(np.clip((clue - low) / (high - low), 0, 1))
            bounds.append((max(least * (high - low), -20), min(most * (high - low), 20)))
    means = np.append(0, np.mean(ramps, axis=1)[1:])
    design = np.array(ramps) - means[:, None]
    novelty = np.reshape([*evidence.novelty.values()], (-1, len(errors)))
    deviations = np.repeat(
        [np.inf, _RISE_DEVIATION, _NOVELTY_DEVIATION], [1, len(ramps) - 1, len(novelty)]
    )

    def loss(x: Floats) -> tuple[float, Floats]:
        usual = reference * np.exp(x[: len(ramps)] @ design)
        weights = np.exp(x[len(ramps) :])
        variance = usual + weights @ novelty + noise
        ratio = squares / (_FREEDOM * variance)
        value = 0.5 * np.sum(np.log(variance) + (_FREEDOM + 1) * np.log1p(ratio))
        slope = 0.5 * (1 - (_FREEDOM + 1) * ratio / (1 + ratio)) / variance
        gradient = np.append(design @ (slope * usual), weights * (novelty @ slope))
        return value + 0.5 * np.sum((x / deviations) ** 2), gradient + x / deviations**2

    start = np.zeros(len(deviations))
    start[0] = np.log(np.median(squares / evidence.reference))
    bounds += [(-20.0, 5.0)] * len(novelty)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7)
    rises = np.split(
        found.x[1:], np.cumsum([len(places) - 1 for places in knots.values()], dtype=int)
    )
    factors = {
        name: (places, np.append(0, np.cumsum(rise)))
        for (name, places), rise in zip(knots.items(), rises, strict=False)
    }
    weights = dict(zip(evidence.novelty, np.exp(rises[-1]).tolist(), strict=True))
    gain = float(np.exp(found.x[0] - found.x[: len(ramps)] @ means))
    return VarianceCurve(gain, factors, weights, narrowest), float(found.fun)


def _levelled(curve: VarianceCurve, sample: HeldOut, n_parameters: int) -> VarianceCurve:
    """Set the gain as a Gaussian interval needs it."""
    errors, noise, evidence = sample
    usual, rest = curve.usual(evidence), curve.added(evidence) + noise
    factor = 1.0
    for _ in range(20 if np.any(rest) else 1):
        variance = factor * usual + rest
        scaled = np.abs(errors) / np.sqrt(variance)
        ratios = np.minimum(scaled, outlier_limit(scaled)) ** 2 + 1e-12
        slopes = usual / variance
        if noise.any():
            # Fisher scoring, as the gain may start from 0. Where the labels' noise explains the
            # errors, the rest is not 0 but unknown: no less than its estimate's standard error.
            information = slopes @ slopes
            step = float(slopes @ (ratios - 1) / information)
            factor = max(factor + step, float(np.sqrt(2 / information)))
        else:
            factor *= np.average(ratios, weights=slopes**2)
    # With heavy tails, the likeliest variance makes intervals too wide. Go most of the way to
    # the one whose 90% interval holds 90%, which costs little likelihood.
    covering = np.quantile(ratios, 0.9) / chi2.ppf(0.9, 1) / ratios.mean()
    caution = 1 + (_SPENT_ROWS + n_parameters) / len(errors)
    return replace(curve, gain=float(curve.gain * factor * max(covering, 0.25) ** 0.75 * caution))
