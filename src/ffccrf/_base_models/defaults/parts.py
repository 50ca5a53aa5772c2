"""The two default models that build on a first guess: trees that correct it, and kriging."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ffccrf._base_models.defaults.examples import Examples
from ffccrf._base_models.defaults.linear import LinearTrend
from ffccrf._base_models.defaults.nearby import NearbyLabels, depth_in_gap
from ffccrf._base_models.defaults.slopes import NO_SLOPES, Slopes
from ffccrf._base_models.defaults.trees import AFTER_LINEAR, AFTER_NEARBY, Trees
from ffccrf._base_models.kriged import KrigedRows
from ffccrf._kriging import Kriging, KrigingCovariance, KrigingLabels
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats

# A row counts as within a gap if it lies deeper in one than this share of the training rows.
_USUAL_SHARE = 0.75
# Deep in a gap, the plain models' share of the prediction, and the ridge's share among them.
_SHARE_IN_GAP, _LINEAR_SHARE = 0.9, 0.3


@dataclass(frozen=True)
class CorrectedGuess(Stored):
    """A first guess, and trees on what it leaves. They see the guesser's columns after X's.

    Trees that learned amid labels trust those too much across a gap, where the nearest all lie on
    one side. There they give way to the `plain` trees and ridge, plus their mean error nearby.
    """

    guesser: LinearTrend | NearbyLabels
    trees: Trees
    # The plain trees, the ridge, their blend's error at each label, and the usual depth in a gap.
    plain: tuple[Trees, LinearTrend, Floats, float] | None = None

    @classmethod
    def fit(
        cls,
        rows: Examples,
        guesser: LinearTrend | NearbyLabels,
        columns: Floats,
        seed: int,
        stand_in: bool = False,
    ) -> Self:
        effort = AFTER_NEARBY if isinstance(guesser, NearbyLabels) else AFTER_LINEAR
        left = rows.with_columns(columns)._replace(y=rows.y - columns[:, 0])
        return cls(guesser, Trees.fit(left, seed, effort[stand_in]))

    def backed_by(self, trees: Trees, linear: LinearTrend, rows: Examples, columns: Floats) -> Self:
        usual = float(np.quantile(depth_in_gap(columns), _USUAL_SHARE))
        return replace(self, plain=(trees, linear, rows.y - _blend(trees, linear, rows), usual))

    def predict(self, rows: Examples) -> Floats:
        columns = self.guesser.columns(rows)
        predicted = columns[:, 0] + self.trees.predict(rows.with_columns(columns))
        if self.plain is None or not isinstance(self.guesser, NearbyLabels):
            return predicted
        trees, linear, errors, usual = self.plain
        depth = depth_in_gap(columns)
        if len(deep := np.flatnonzero(depth > usual)):
            share = _SHARE_IN_GAP * np.minimum(2 * (depth[deep] - usual) / (1 - usual), 1)
            rows = rows.take(deep)
            plain = _blend(trees, linear, rows) + self.guesser.broad_mean(errors, rows)
            predicted[deep] += share * (plain - predicted[deep])
        return predicted


def _blend(trees: Trees, linear: LinearTrend, rows: Examples) -> Floats:
    return (1 - _LINEAR_SHARE) * trees.predict(rows) + _LINEAR_SHARE * linear.predict(rows)


@dataclass(frozen=True)
class TrendKriging(Stored):
    """Universal kriging in the columns of the `drift`, about a ridge on the others."""

    trend: LinearTrend
    kriging: Kriging
    drift: tuple = tuple(NO_SLOPES)

    @classmethod
    def fit(
        cls, rows: Examples, trend: LinearTrend, drift: Slopes, covariance: KrigingCovariance
    ) -> Self:
        return cls(trend, Kriging.of(covariance, kriging_labels(rows, trend, drift)), tuple(drift))

    def at(self, rows: Examples, beyond: Floats | float = 0.0) -> KrigedRows:
        """`beyond` is added to the trend."""
        assert rows.places is not None
        points, groups = rows.places.points, rows.places.groups
        trend, drift = self.trend.predict(rows) + beyond, _values(Slopes(*self.drift), rows)
        return KrigedRows(self.kriging, points, groups, trend, rows.y, drift)


def kriging_labels(rows: Examples, trend: LinearTrend, drift: Slopes) -> KrigingLabels:
    assert rows.places is not None
    places, residuals = rows.places, rows.y - trend.predict(rows)
    return KrigingLabels.of(
        places.points, residuals, places.groups, rows.noise, drift=_values(drift, rows)
    )


def _values(drift: Slopes, rows: Examples) -> Floats | None:
    return drift.values(rows.encoded) if len(drift.columns) else None


Part = Trees | LinearTrend | CorrectedGuess | TrendKriging
