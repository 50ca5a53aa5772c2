"""Fitting the default models on all rows and on each fold, with the work that they share."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ffccrf._base_models.defaults.examples import Examples
from ffccrf._base_models.defaults.nearby import NearbyLabels
from ffccrf._base_models.defaults.parts import (
    CorrectedGuess,
    Part,
    PlainLinear,
    PlainTrees,
    TrendKriging,
)
from ffccrf._base_models.defaults.reader import TableReader
from ffccrf._base_models.fold_plans import folds_within
from ffccrf._base_models.out_of_fold import out_of_fold
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._kriging import KrigingCovariance
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats, Fold, Mask


class Fitted(NamedTuple):
    """A model of all rows, and the predictions of its stand-ins for the rows that they held out."""

    part: Part
    held_out: BasePrediction


class Fitter(NamedTuple):
    folds: list[Fold]
    seed: int
    runner: Runner

    def weighed(self, rows: Examples) -> Examples:
        """Weigh labels by their noise, as against what trees on the first fold miss anyway."""
        if rows.noise is None:
            return rows
        train, test = self.folds[0]
        trees = PlainTrees.fit(rows.take(train), self.seed, stand_in=True)
        return rows.weighed(rows.y[test] - trees.predict(rows.take(test)), test)

    def trees(self, rows: Examples) -> Fitted:
        held_out = self._each_fold("trees", _trees_of_fold, rows, self.seed)
        return Fitted(PlainTrees.fit(rows, self.seed), BasePrediction(held_out, None))

    def boosted_linear(self, rows: Examples, linear: PlainLinear) -> Fitted:
        held_out = self._each_fold("boosted_linear", _corrected_of_fold, rows, linear, self.seed)
        part = CorrectedGuess.fit(rows, linear, linear.columns(rows), self.seed)
        return Fitted(part, BasePrediction(held_out, None))

    def linear(self, rows: Examples) -> Fitted:
        linear = PlainLinear.fit(rows)
        held_out = self._each_fold("linear", _linear_of_fold, rows, linear)
        return Fitted(linear, BasePrediction(held_out, None))

    def near_labels(
        self, rows: Examples, reader: TableReader, inner: list[Fold] | None
    ) -> tuple[Fitted, Fitted]:
        """Fit the trees that see the labels nearby, and kriging.

        The trees learn from rows whose own neighbours are held out by the `inner` folds, so that
        they meet what a new row will: with folds by station, no other reading of its station.
        """
        assert reader.axes is not None
        nearby, columns = NearbyLabels.fit(rows, reader.in_trend, inner)
        covariance = TrendKriging.learn(rows, nearby, reader.axes, self.seed)
        shared = reader.in_trend, inner, nearby, covariance, self.seed
        boosted, kriged, variance = self._each_fold(
            "kriging", _near_of_fold, rows, *shared
        ).T.copy()
        return (
            Fitted(
                CorrectedGuess.fit(rows, nearby, columns, self.seed), BasePrediction(boosted, None)
            ),
            Fitted(
                TrendKriging.fit(rows, nearby, covariance), BasePrediction(kriged, None, variance)
            ),
        )

    def _each_fold(
        self, title: str, predict: Callable[..., Floats], rows: Examples, *shared: Any
    ) -> Floats:
        of_fold = partial(predict, rows, *shared)
        return out_of_fold(of_fold, self.folds, len(rows.y), self.runner, title)


def _trees_of_fold(rows: Examples, seed: int, fold: Fold) -> Floats:
    train, test = _split(rows, fold)
    return PlainTrees.fit(train, seed, stand_in=True).predict(test)


def _linear_of_fold(rows: Examples, like: PlainLinear, fold: Fold) -> Floats:
    train, test = _split(rows, fold)
    return PlainLinear.fit(train, like).predict(test)


def _corrected_of_fold(rows: Examples, like: PlainLinear, seed: int, fold: Fold) -> Floats:
    train, test = _split(rows, fold)
    linear = PlainLinear.fit(train, like)
    return CorrectedGuess.fit(train, linear, linear.columns(train), seed, True).predict(test)


def _near_of_fold(
    rows: Examples,
    in_trend: Mask,
    inner: list[Fold] | None,
    like: NearbyLabels,
    covariance: KrigingCovariance,
    seed: int,
    fold: Fold,
) -> Floats:
    train, test = _split(rows, fold)
    inner = inner and folds_within(inner, fold[0], len(rows.y))
    nearby, columns = NearbyLabels.fit(train, in_trend, inner, like)
    boosted = CorrectedGuess.fit(train, nearby, columns, seed, stand_in=True)
    kriged = TrendKriging.fit(train, nearby, covariance).at(test).predict()
    assert kriged.variance is not None
    return np.column_stack([boosted.predict(test), kriged.values, kriged.variance])


def _split(rows: Examples, fold: Fold) -> tuple[Examples, Examples]:
    return rows.take(fold[0]), rows.take(fold[1])._replace(y=None)
