"""Fitting the field's variance to the errors of held-out predictions.

A curve maps the marginal variance v to ``gain * v**power`` over the range that it was fitted on,
and is proportional to v beyond. Given one curve for rows without labelled neighbours and one for
rows with them, a row takes after each as far as its edges end at labels.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import chi2

from ffccrf._gaussian.held_out import Outcome
from ffccrf._learning.outliers import outlier_limit
from ffccrf._support.types import Floats

# A row with this share of its edges at labels follows the second curve alone.
_FULL_SUPPORT = 0.1
# A positive power keeps intervals wider far from labels.
_POWERS = (0.25, 3.0)


def fit_calibration(outcomes: list[Outcome]) -> Floats:
    """Return one or two curves, each a row of gain, power, and the least and greatest v."""
    return np.array([_fit_curve(outcome.errors, outcome.variances) for outcome in outcomes])


def calibrated_variance(curves: Floats, marginal: Floats, support: Floats) -> Floats:
    variances = []
    for gain, power, least, greatest in curves:
        inside = np.clip(marginal, least, greatest)
        variances.append(gain * inside ** (power - 1) * marginal)
    share = np.clip(support / _FULL_SUPPORT, 0, 1)
    return variances[0] ** (1 - share) * variances[-1] ** share


def _fit_curve(errors: Floats, variances: Floats) -> Floats:
    """Maximise the Gaussian likelihood of the errors, and then allow for their tails."""
    if not len(errors):
        return np.ones(4)
    least, greatest = np.quantile(variances, [0.002, 0.998])
    inside = np.clip(variances, least, greatest)
    scaled = np.abs(errors) / np.sqrt(variances)
    ratios, logs = np.minimum(scaled, outlier_limit(scaled)) ** 2 + 1e-12, np.log(inside)
    centre = logs.mean()

    def gain(tilt: float) -> float:
        return float(np.mean(ratios * np.exp(-tilt * (logs - centre))))

    # The penalty holds the power near 1 where the variances hardly differ, or rows are few.
    tilt = minimize_scalar(
        lambda tilt: 0.5 * len(errors) * np.log(gain(tilt)) + 4 * tilt**2,
        bounds=np.subtract(_POWERS, 1),
        method="bounded",
    ).x
    # With heavy tails, the likeliest variance makes intervals too wide. Go halfway to the one
    # whose 90% interval holds 90%, which costs next to no likelihood.
    covering = np.quantile(ratios * np.exp(-tilt * (logs - centre)), 0.9) / chi2.ppf(0.9, 1)
    level = np.sqrt(gain(tilt) * max(covering, gain(tilt) / 4))
    return np.array([level * np.exp(-tilt * centre), 1 + tilt, least, greatest])
