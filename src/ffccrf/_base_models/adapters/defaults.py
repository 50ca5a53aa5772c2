"""The default regressors, also where a fitted model's ``estimators_`` are given to another."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.defaults import DefaultModel
from ffccrf._base_models.defaults.examples import Examples
from ffccrf._base_models.defaults.parts import PlainLinear, TrendKriging
from ffccrf._base_models.defaults.reader import TableReader
from ffccrf._base_models.defaults.together import Fitter
from ffccrf._base_models.fold_plans import covering, few_folds
from ffccrf._base_models.kriged import left_out
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.rows import BaseRows, FoldPlan
from ffccrf._support.types import Floats
from ffccrf._table.positions import Positions


class DefaultAdapter(Adapter):
    in_y_units = False

    @classmethod
    def serves(cls, model: Any) -> bool:
        return isinstance(model, DefaultModel)

    @property
    def positions(self) -> Positions | None:
        axes = self.model.recipe.axes
        return None if axes is None else axes.positions

    def predict(self, rows: BaseRows, with_variance: bool = False) -> BasePrediction:
        part, examples = self.model.part_, self._examples(rows)
        if isinstance(part, TrendKriging):
            return part.at(examples).predict(with_variance)
        return BasePrediction(part.predict(examples), None)

    def draw_errors(self, rows: BaseRows, n_draws: int, rng: np.random.Generator) -> Floats | None:
        if not isinstance(part := self.model.part_, TrendKriging):
            return None
        return part.at(self._examples(rows)).draw_errors(n_draws, rng)

    def leave_one_out(self, rows: BaseRows) -> BasePrediction | None:
        part = self.model.part_
        return left_out(part.kriging, rows.y) if isinstance(part, TrendKriging) else None

    def cross_fit(self, rows: BaseRows, plan: FoldPlan) -> tuple[Self, BasePrediction]:
        """Fit this model as ``estimators=None`` does, but along the position that it has."""
        kind, recipe, n_rows = self.model.kind, self.model.recipe, rows.table.n_rows
        reader, examples = TableReader.fit(recipe.encoder, recipe.is_category, rows.features())
        reader = reader.along(recipe.axes)
        fitter = Fitter(covering(plan.folds, n_rows), recipe.seed, plan.runner)
        noise = None if rows.y_std is None else rows.y_std**2
        examples = reader.placed(examples, rows.groups)._replace(y=rows.y, noise=noise)
        examples = fitter.weighed(examples)
        if kind == "trees":
            fitted = fitter.trees(examples)
        elif kind == "linear":
            fitted = fitter.linear(examples)
        elif recipe.axes is None:
            fitted = fitter.boosted_linear(examples, PlainLinear.fit(examples))
        else:
            inner = None if plan.shuffled else few_folds(plan.folds, n_rows)
            fitted = fitter.near_labels(examples, reader, inner)[kind == "kriging"]
        model = clone(self.model).holding(reader, fitted.part, rows.groups is not None)
        return replace(self, model=model), fitted.held_out

    def _examples(self, rows: BaseRows) -> Examples:
        """Models that were fitted together have one reader, and read new rows once."""
        reader = self.model.reader_
        if id(reader) not in rows.shared:
            X = rows.table.native(without=rows.group_position)
            rows.shared[id(reader)] = reader.read(X, rows.groups)._replace(y=rows.y)
        return rows.shared[id(reader)]
