"""Fitting the default models on all rows and on each fold, with the work that they share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ffccrf._base_models.defaults.examples import Examples
from ffccrf._base_models.defaults.linear import LinearTrend
from ffccrf._base_models.defaults.nearby import NearbyLabels
from ffccrf._base_models.defaults.parts import CorrectedGuess, Part, TrendKriging, kriging_labels
from ffccrf._base_models.defaults.reader import TableReader
from ffccrf._base_models.defaults.slopes import Slopes, find_slopes
from ffccrf._base_models.defaults.trees import PLAIN, Trees
from ffccrf._base_models.fold_plans import few_folds
from ffccrf._base_models.out_of_fold import out_of_fold
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.rows import FoldPlan
from ffccrf._kriging import KrigingCovariance, learn_covariance
from ffccrf._support.sampling import folds_within
from ffccrf._support.types import Floats, Fold, Mask


@dataclass(frozen=True)
class Fitter:
    """Fits each kind of model when it is first asked for, and what several need only once."""

    reader: TableReader
    rows: Examples
    plan: FoldPlan
    seed: int

    def weighed(self) -> "Fitter":
        """Weigh labels by their noise, as against what trees on the first fold miss anyway."""
        if self.rows.noise is None:
            return self
        fold = self.plan.folds[0]
        errors = self.rows.y[fold[1]] - _trees_of_fold(self.rows, self.seed, fold)
        return replace(self, rows=self.rows.weighed(errors, fold[1]))

    def placed(self, reader: TableReader, rows: Examples) -> "Fitter":
        """Go on with a position. The models that do not use it are kept."""
        placed = replace(self, reader=reader, rows=rows)
        vars(placed).update(_trees=self._trees, _linear=self._linear)
        return placed

    def part(self, kind: str) -> Part:
        """Return the model of all rows."""
        return getattr(self, f"_{kind}")

    def held_out(self, kind: str) -> BasePrediction:
        """Return the predictions of the model's stand-ins for the rows that they held out."""
        if kind == "trees":
            return BasePrediction(self._each_fold(kind, _trees_of_fold, self.seed), None)
        if kind == "linear":
            return BasePrediction(self._each_fold(kind, _linear_of_fold, self._linear), None)
        if self.reader.axes is None:
            values = self._each_fold(kind, _corrected_of_fold, self._linear, self.seed)
            return BasePrediction(values, None)
        boosted, kriged, variance = self._held_out_near_labels
        if kind == "kriging":
            return BasePrediction(kriged, None, variance)
        return BasePrediction(boosted, None)

    @cached_property
    def slopes(self) -> Slopes:
        rows, linear, axes = self.rows, self._linear, self.reader.axes
        sources, errors = self.reader.features.sources, rows.y - linear.predict(rows)
        if axes is None:
            return find_slopes(rows, linear, errors, sources)
        # The labels nearby hide a slope along the place itself, which only the plain ridge shows.
        # One in longitude would put a seam on the sphere.
        place = axes.place[:1] if axes.on_sphere else axes.place
        along = find_slopes(rows, linear.without(~np.isin(sources, place)), errors, sources)
        nearby, columns = self._nearby
        others = find_slopes(rows, nearby.trend, rows.y - columns[:, 0], sources)
        return others.joined_by(along.where(along.is_straight))

    @cached_property
    def _trees(self) -> Trees:
        return Trees.fit(self.rows, self.seed, PLAIN[0])

    @cached_property
    def _linear(self) -> LinearTrend:
        return LinearTrend.fit(self.rows.features, self.rows.y, self.rows.weights)

    @cached_property
    def _boosted_linear(self) -> CorrectedGuess:
        rows, linear = self.rows, self._linear
        if self.reader.axes is None:
            return CorrectedGuess.fit(rows, linear, linear.columns(rows), self.seed)
        nearby, columns = self._nearby
        corrected = CorrectedGuess.fit(rows, nearby, columns, self.seed)
        return corrected.backed_by(self._trees, linear, rows, columns)

    @cached_property
    def _kriging(self) -> TrendKriging:
        axes, drift = self.reader.axes, self.slopes.where(self.slopes.is_straight)
        assert axes is not None
        trend = self._nearby[0].trend.without(self._in_drift)
        labels, n_space = kriging_labels(self.rows, trend, drift), axes.n_space + axes.on_sphere
        covariance = learn_covariance(labels, n_space, seed=self.seed)
        return TrendKriging.fit(self.rows, trend, drift, covariance)

    @property
    def _in_drift(self) -> Mask:
        return np.isin(self.reader.features.sources, self.slopes.columns[self.slopes.is_straight])

    @cached_property
    def _inner_folds(self) -> list[Fold] | None:
        """The folds that hide a training row's neighbours, so that it meets what a new row will.

        With folds by station, the trees then learn without the other readings of a row's station.
        """
        return None if self.plan.shuffled else few_folds(self.plan.folds, len(self.rows.y))

    @cached_property
    def _nearby(self) -> tuple[NearbyLabels, Floats]:
        return NearbyLabels.fit(self.rows, self.reader.in_trend, self._inner_folds)

    @cached_property
    def _held_out_near_labels(self) -> Floats:
        of_nearby = self.reader.in_trend, self._inner_folds, self._nearby[0]
        of_kriging = self._in_drift, Slopes(*self._kriging.drift), self._kriging.kriging.covariance
        return self._each_fold(
            "kriging", _near_of_fold, *of_nearby, *of_kriging, self.seed
        ).T.copy()

    def _each_fold(self, title: str, predict: Callable[..., Floats], *shared: Any) -> Floats:
        of_fold = partial(predict, self.rows, *shared)
        return out_of_fold(of_fold, self.plan.folds, len(self.rows.y), self.plan.runner, title)


def _trees_of_fold(rows: Examples, seed: int, fold: Fold) -> Floats:
    train, test = _split(rows, fold)
    return Trees.fit(train, seed, PLAIN[1]).predict(test)


def _linear_of_fold(rows: Examples, like: LinearTrend, fold: Fold) -> Floats:
    train, test = _split(rows, fold)
    return LinearTrend.fit(train.features, train.y, train.weights, like.penalty).predict(test)


def _corrected_of_fold(rows: Examples, like: LinearTrend, seed: int, fold: Fold) -> Floats:
    train, test = _split(rows, fold)
    linear = LinearTrend.fit(train.features, train.y, train.weights, like.penalty)
    return CorrectedGuess.fit(train, linear, linear.columns(train), seed, True).predict(test)


def _near_of_fold(
    rows: Examples,
    in_trend: Mask,
    inner: list[Fold] | None,
    like: NearbyLabels,
    in_drift: Mask,
    drift: Slopes,
    covariance: KrigingCovariance,
    seed: int,
    fold: Fold,
) -> Floats:
    train, test = _split(rows, fold)
    inner = inner and folds_within(inner, fold[0], len(rows.y))
    nearby, columns = NearbyLabels.fit(train, in_trend, inner, like)
    boosted = CorrectedGuess.fit(train, nearby, columns, seed, stand_in=True)
    kriging = TrendKriging.fit(train, nearby.trend.without(in_drift), drift, covariance)
    kriged = kriging.at(test).predict()
    assert kriged.variance is not None
    return np.column_stack([boosted.predict(test), kriged.values, kriged.variance])


def _split(rows: Examples, fold: Fold) -> tuple[Examples, Examples]:
    return rows.take(fold[0]), rows.take(fold[1])._replace(y=None)
