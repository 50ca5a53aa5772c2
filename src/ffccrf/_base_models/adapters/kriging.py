"""`LocalKriging` as a base model: it knows its variance, the groups and the labels' errors."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.kriged import KrigedRows, left_out
from ffccrf._base_models.kriging.estimator import LocalKriging
from ffccrf._base_models.out_of_fold import out_of_fold
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.rows import BaseRows, FoldPlan
from ffccrf._kriging import KrigingCovariance
from ffccrf._support.types import Floats, Fold


class KrigingAdapter(Adapter):
    @classmethod
    def serves(cls, model: Any) -> bool:
        return isinstance(model, LocalKriging)

    def fit(self, rows: BaseRows, covariance: KrigingCovariance | None = None) -> Self:
        model = clone(self.model)
        table = model._read_training(rows.features(), rows.y)
        model._fit_table(table, rows.y, rows.groups, rows.y_std, covariance)
        return replace(self, model=model)

    def predict(self, rows: BaseRows, with_variance: bool = False) -> BasePrediction:
        return self._at(rows).predict(with_variance)

    def draw_errors(self, rows: BaseRows, n_draws: int, rng: np.random.Generator) -> Floats:
        return self._at(rows).draw_errors(n_draws, rng)

    def leave_one_out(self, rows: BaseRows) -> BasePrediction:
        return left_out(self.model._kriging, rows.y)

    def cross_fit(self, rows: BaseRows, plan: FoldPlan) -> tuple[Self, BasePrediction]:
        """The folds share the covariance of all rows, which takes most of the time to learn."""
        fitted = self.fit(rows)
        predict = partial(self._fold_with, fitted.model._kriging.covariance, rows)
        held_out = out_of_fold(predict, plan.folds, rows.table.n_rows, plan.runner, "kriging")
        return fitted, BasePrediction.unstacked(held_out)

    def _fold_with(self, covariance: KrigingCovariance, rows: BaseRows, fold: Fold) -> Floats:
        train, test = map(rows.take, fold)
        return self.fit(train, covariance).predict(test.unlabelled(), with_variance=True).stacked()

    def _at(self, rows: BaseRows) -> KrigedRows:
        points, trend, drift = self.model._read_rows(self.model._read_new(rows.features()))
        return KrigedRows(self.model._kriging, points, rows.groups, trend, rows.y, drift)
