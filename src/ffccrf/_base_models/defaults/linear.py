"""The default linear model: bounded features that need no labels, and a ridge on them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri
from sklearn.linear_model import Ridge, RidgeCV

from ffccrf._base_models.defaults.examples import Examples
from ffccrf._support.pickling import Stored
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Indices, Mask

# One wild value must not carry a prediction away. Strong effects go further: see `slopes`.
_MAX_DEVIATIONS = 4.0
# Normal scores are interpolated between this many quantiles, of a sample that has 100 rows to each.
_MAX_QUANTILES, _QUANTILE_ROWS = 100, 10_000
# The commonest categories of a column that get a coefficient each. The others share one.
_MAX_LEVELS = 31
# From next to no penalty to one that flattens the fit of a million standardised rows.
_PENALTIES = np.logspace(-2, 6, 9)


@dataclass(frozen=True)
class LinearFeatures(Stored):
    """Each number standardised and as a normal score, and each category as an indicator.

    Normal scores stand in for the logarithms of skewed columns, whatever their units. This is
    scikit-learn's imputer, scalers and encoders in one pass: those take milliseconds for one row.
    """

    is_category: Mask
    low: Floats
    high: Floats
    mean: Floats
    spread: Floats
    quantiles: Floats  # a row for each number
    n_levels: Indices

    @classmethod
    def of(cls, encoded: Floats, is_category: Mask) -> Self:
        numbers = encoded[:, ~is_category]
        low, high = np.nanmin(numbers, axis=0), np.nanmax(numbers, axis=0)
        # On the unit interval, no square overflows.
        unit = _on_unit_interval(numbers, low, high)
        mean = np.nanmean(unit, axis=0)
        unit = np.where(np.isnan(unit), mean, unit)
        spread = unit.std(axis=0)
        shares = np.linspace(0, 1, np.clip(len(unit) // 10, 2, _MAX_QUANTILES))
        ordered = np.sort(unit[sample_rows(len(unit), _QUANTILE_ROWS)], axis=0)
        quantiles = ordered[np.round(shares * (len(ordered) - 1)).astype(np.intp)].T.copy()
        # The encoder numbers categories from the commonest on.
        n_levels = np.minimum(np.nanmax(encoded[:, is_category], axis=0) + 1, _MAX_LEVELS)
        spread[spread == 0] = 1.0
        return cls(is_category, low, high, mean, spread, quantiles, n_levels.astype(np.intp))

    @property
    def sources(self) -> Indices:
        """The encoded column behind each feature."""
        numbers, categories = np.flatnonzero(~self.is_category), np.flatnonzero(self.is_category)
        return np.concatenate([numbers, numbers, np.repeat(categories, self.n_levels + 1)])

    def transform(self, encoded: Floats) -> Floats:
        unit = _on_unit_interval(encoded[:, ~self.is_category], self.low, self.high)
        unit = np.where(np.isnan(unit), self.mean, unit)
        n_rows, n_numbers = unit.shape
        features = np.zeros((n_rows, 2 * n_numbers + (self.n_levels + 1).sum()))
        features[:, :n_numbers] = (unit - self.mean) / self.spread
        features[:, n_numbers : 2 * n_numbers] = self._normal_scores(unit)
        np.clip(features, -_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=features)
        starts = 2 * n_numbers + np.cumsum(self.n_levels + 1) - (self.n_levels + 1)
        # Gaps join the rare categories.
        levels = np.fmin(encoded[:, self.is_category], self.n_levels).astype(np.intp)
        features[np.arange(n_rows)[:, None], starts + levels] = 1.0
        return features

    def _normal_scores(self, unit: Floats) -> Floats:
        count = self.quantiles.shape[1]
        shares = (np.arange(count) + 0.5) / count
        ranks = np.empty(unit.shape[::-1])
        for rank, values, knots in zip(ranks, unit.T, self.quantiles, strict=True):
            # A value that fills several quantiles gets the middle of them.
            upper = np.interp(values, knots, shares)
            rank[:] = (upper + np.interp(-values, -knots[::-1], shares[::-1])) / 2
        return ndtri(ranks.T)


def _on_unit_interval(numbers: Floats, low: Floats, high: Floats) -> Floats:
    half_range = high / 2 - low / 2
    return (np.clip(numbers, low, high) / 2 - low / 2) / np.where(half_range > 0, half_range, 1.0)


@dataclass(frozen=True)
class LinearTrend(Stored):
    slopes: Floats
    intercept: float
    penalty: float

    @classmethod
    def fit(
        cls, features: Floats, y: Floats, weights: Floats | None, penalty: float | None = None
    ) -> Self:
        """Fit a ridge. With no `penalty`, the one with the least leave-one-out error is used."""
        if len(y) < 2 or not features.shape[1]:
            return cls(np.zeros(features.shape[1]), float(np.average(y, weights=weights)), 1.0)
        ridge = RidgeCV(_PENALTIES) if penalty is None else Ridge(penalty)
        ridge.fit(features, y, sample_weight=weights)
        return cls(ridge.coef_, float(ridge.intercept_), penalty or float(ridge.alpha_))

    def predict(self, rows: Examples) -> Floats:
        if not self.slopes.any():  # the rows may then have been read without features
            return np.full(len(rows.encoded), self.intercept)
        return rows.features @ self.slopes + self.intercept

    def columns(self, rows: Examples) -> Floats:
        """Return the prediction as a first guess for trees to correct."""
        return self.predict(rows)[:, None]

    def without(self, features: Mask) -> Self:
        return replace(self, slopes=np.where(features, 0.0, self.slopes))
