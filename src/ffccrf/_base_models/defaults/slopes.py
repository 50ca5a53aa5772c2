"""The strong linear effects of columns, which carry on beyond the training range."""

from typing import NamedTuple

import numpy as np

from ffccrf._base_models.defaults.examples import Examples
from ffccrf._base_models.defaults.linear import LinearTrend
from ffccrf._support.sampling import sample_rows
from ffccrf._support.significance import is_significant
from ffccrf._support.types import Floats, Indices, Mask

# An effect is strong if its variance is so many times the errors', by so many standard errors.
# A weaker one, such as a house's size on its price, often fails at the very rows that are unusual.
_LEAST_RATIO, _LEAST_T = 1.5, 2.0
# It is straight if both ends of the column show this share of its slope, to within so many
# standard errors. Four ends are tested, and neighbours err together.
_STRAIGHT, _LEAST_T_OF_BEND = 0.8, 3.0
# A slope carries on for so many times the column's range. A value that lies further out is
# taken for a mistake: within one more range it comes to count as the end of the training range.
_RANGES_CONTINUED = 2.0
_SAMPLE_ROWS = 20_000


class Slopes(NamedTuple):
    """Some encoded `columns`, each with its range and the slope below and above that."""

    columns: Indices
    low: Floats
    high: Floats
    below: Floats
    above: Floats
    is_straight: Mask

    def beyond(self, encoded: Floats) -> Floats:
        """Return what the slopes add to a prediction that stops at the ends of the range."""
        excess = np.nan_to_num(self._excess(encoded[:, self.columns]))
        return np.minimum(excess, 0) @ self.below + np.maximum(excess, 0) @ self.above

    def values(self, encoded: Floats) -> Floats:
        """Return the columns, with wild values brought back to the range."""
        values = encoded[:, self.columns]
        return np.clip(values, self.low, self.high) + self._excess(values)

    def where(self, keep: Mask) -> "Slopes":
        return Slopes._make(field[keep] for field in self)

    def joined_by(self, other: "Slopes") -> "Slopes":
        return Slopes._make(map(np.concatenate, zip(self, other, strict=True)))

    def _excess(self, values: Floats) -> Floats:
        span = self.high - self.low
        with np.errstate(over="ignore"):
            ranges = (values - np.clip(values, self.low, self.high)) / span
        turns = [0, _RANGES_CONTINUED, _RANGES_CONTINUED + 1]
        return span * np.sign(ranges) * np.interp(np.abs(ranges), turns, [0, turns[1], 0])


NO_SLOPES = Slopes._make([np.empty(0, np.intp), *np.empty((4, 0)), np.empty(0, bool)])


def find_slopes(rows: Examples, trend: LinearTrend, errors: Floats, sources: Indices) -> Slopes:
    """Look at each number's partial residuals: the `errors`, plus its own part of the `trend`.

    `sources` gives the encoded column behind each of the trend's features.
    """
    some = sample_rows(len(errors), _SAMPLE_ROWS)
    rows, errors = rows.take(some), errors[some]
    weights = np.ones(len(some)) if rows.weights is None else rows.weights
    found = []
    for column in np.flatnonzero(~rows.is_category):
        if (slopes := trend.slopes[sources == column]).any():
            partial = errors + rows.features[:, sources == column] @ slopes
            if (effect := _effect(rows.encoded[:, column], partial, weights)) is not None:
                found.append((column, *effect))
    return Slopes(*map(np.array, zip(*found, strict=True))) if found else NO_SLOPES


def _effect(x: Floats, y: Floats, weights: Floats) -> tuple | None:
    """Return the range, the slope beyond each end and whether they agree, if y follows x."""
    tame = np.flatnonzero(_is_tame(x))
    if len(tame) < 9 or not 0 < (span := x[tame].max() / 2 - x[tame].min() / 2) < 1e150:
        return None
    tame = tame[np.argsort(x[tame], kind="stable")]
    low, high, scale = x[tame[0]], x[tame[-1]], float(np.ptp(y)) or 1.0
    x, y, weights = (x[tame] - low) / span, y[tame] / scale, weights[tame]
    slope, _, left = _line(x, y, weights)
    before = weights * (y - np.average(y, weights=weights)) ** 2
    if not is_significant(before - (1 + _LEAST_RATIO) * weights * left**2, _LEAST_T):
        return None

    def share_at(end: slice) -> float:
        """An end keeps the whole slope unless it is clearly flatter."""
        own, error, _ = _line(x[end], y[end], weights[end])
        return float(np.clip(own / slope + _LEAST_T_OF_BEND * error / abs(slope), 0, 1))

    # A third of the rows shows a gentle bend, and the outermost show where a long tail flattens.
    counts = len(x) // 3, max(len(x) // 50, min(len(x) // 3, 20))
    below = min(share_at(slice(count)) for count in counts)
    above = min(share_at(slice(-count, None)) for count in counts)
    slope *= scale / span
    return low, high, below * slope, above * slope, min(below, above) >= _STRAIGHT


def _is_tame(x: Floats) -> Mask:
    """Return which values are neither gaps nor so wild that they would stretch the range."""
    present = np.sort(x[~np.isnan(x)])
    if len(present) <= 2 * (n_outermost := 2 + len(present) // 200):
        return np.zeros(len(x), dtype=bool)
    low, high = present[n_outermost], present[-1 - n_outermost]
    with np.errstate(over="ignore", invalid="ignore"):
        return np.abs(x - np.clip(x, low, high)) <= _RANGES_CONTINUED * (high - low)


def _line(x: Floats, y: Floats, weights: Floats) -> tuple[float, float, Floats]:
    """Return the least-squares slope, its standard error and the residuals."""
    is_constant = x[0] == x[-1]
    x, y = (v - np.average(v, weights=weights) for v in (x, y))
    if is_constant:
        return 0.0, 0.0, y
    spread = weights @ x**2
    slope = float(weights @ (x * y) / spread)
    left = y - slope * x
    return slope, float(np.sqrt(weights @ left**2 / (len(x) - 2) / spread)), left
