"""The default regressors, also where a fitted model's ``estimators_`` are given to another."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.defaults import DefaultModel
from ffccrf._base_models.defaults.examples import Examples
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
        if self.model.is_kriging:
            return self.model.kriged(self._examples(rows)).predict(with_variance)
        return BasePrediction(self.model.mean(self._examples(rows)), None)

    def draw_errors(self, rows: BaseRows, n_draws: int, rng: np.random.Generator) -> Floats | None:
        if not self.model.is_kriging:
            return None
        return self.model.kriged(self._examples(rows)).draw_errors(n_draws, rng)

    def leave_one_out(self, rows: BaseRows) -> BasePrediction | None:
        return left_out(self.model.part_.kriging, rows.y) if self.model.is_kriging else None

    def cross_fit(self, rows: BaseRows, plan: FoldPlan) -> tuple[Self, BasePrediction]:
        """Fit this model as ``estimators=None`` does, but along the position that it has."""
        fitter = self.model.recipe.fitter(rows.features(), rows.y, plan, rows.groups, rows.y_std)
        model = clone(self.model).fitted_by(fitter, rows.groups is not None)
        return replace(self, model=model), fitter.held_out(model.kind)

    def _examples(self, rows: BaseRows) -> Examples:
        """Models that were fitted together have one reader, and read new rows once."""
        model = self.model
        # Features would cost a large map as much as kriging does.
        with_features = not model.is_kriging or bool(model.part_.trend.slopes.any())
        if (key := (id(model.reader_), with_features)) not in rows.shared:
            X = rows.table.native(without=rows.group_position)
            read = model.reader_.read(X, rows.groups, with_features)
            rows.shared[key] = read._replace(y=rows.y)
        return rows.shared[key]
