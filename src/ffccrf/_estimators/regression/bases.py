"""The regressor's base models: choosing and fitting them, and asking them about new rows."""

from typing import Any

import numpy as np

from ffccrf._base_models.defaults import DefaultModel
from ffccrf._base_models.defaults.examples import Examples
from ffccrf._base_models.defaults.parts import TrendKriging
from ffccrf._base_models.frozen import warn_of_frozen
from ffccrf._base_models.kriged import KrigedRows, fit_kriging
from ffccrf._base_models.kriging.estimator import LocalKriging
from ffccrf._base_models.out_of_fold import fit_base_models, predict_base_models
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._estimators.inputs import Splits, TrainingTable
from ffccrf._estimators.parameters import Options, runner_of
from ffccrf._estimators.regression.default_bases import default_names, fit_defaults
from ffccrf._support.types import Floats
from ffccrf._table.positions import Positions
from ffccrf._table.schema import Schema
from ffccrf._table.table import Table

Named = list[tuple[str, Any]]


def base_names(options: Options, data: TrainingTable) -> list[str]:
    """Return the names that kernels may use as columns."""
    if options.estimators is None:
        return default_names(options, data)
    return [name for name, _ in options.estimators]


def fit_bases(
    options: Options, data: TrainingTable, splits: Splits
) -> tuple[Named, list[BasePrediction]]:
    """Return the fitted models, and their out-of-fold predictions of the training rows."""
    if options.estimators is None:
        return fit_defaults(options, data, splits)
    table, position, runner = data.table, data.schema.group_position, runner_of(options)
    plain = [pair for pair in options.estimators if not isinstance(pair[1], LocalKriging)]
    fitted, predictions = fit_base_models(plain, table, data.y, position, splits.folds, runner)
    warn_of_frozen(fitted, predictions, table, data.y, position, splits.folds)
    for place, (name, model) in enumerate(options.estimators):
        if isinstance(model, LocalKriging):
            X = table.native(without=position)
            kriging, held_out = fit_kriging(
                model, X, data.y, data.groups, data.y_std, splits.folds, runner
            )
            fitted.insert(place, (name, kriging))
            predictions.insert(place, held_out)
    return fitted, predictions


def predict_bases(
    estimators: Named, table: Table, schema: Schema, y_known: Floats | None
) -> list[BasePrediction]:
    """Predict new rows. The `variance` of each kriging model is filled in."""
    new = _NewRows(table, schema, y_known)
    return [new.predicted_by(name, model) for name, model in estimators]


def draw_base_errors(
    estimators: Named,
    table: Table,
    schema: Schema,
    y_known: Floats | None,
    n_draws: int,
    rng: np.random.Generator,
) -> Floats | None:
    """Return joint draws (n, n_draws) of the first kriging model's errors, if there is one."""
    new = _NewRows(table, schema, y_known)
    kriged = next(filter(None, (new.kriged_by(model) for _, model in estimators)), None)
    return kriged and kriged.draw_errors(n_draws, rng)


def found_positions(estimators: Named) -> Positions | None:
    """Return the columns along which the default models look at the labels nearby."""
    axes = (model.recipe.axes for _, model in estimators if isinstance(model, DefaultModel))
    return next((found.positions for found in axes if found is not None), None)


class _NewRows:
    """The rows of one call, which default models that were fitted together read only once."""

    def __init__(self, table: Table, schema: Schema, y_known: Floats | None) -> None:
        self._table, self._schema, self._y_known = table, schema, y_known
        self._read: dict[int, Examples] = {}

    def predicted_by(self, name: str, model: Any) -> BasePrediction:
        if kriged := self.kriged_by(model):
            return kriged.predict()
        if isinstance(model, DefaultModel):
            return BasePrediction(model.part_.predict(self._examples(model)), None)
        return predict_base_models([(name, model)], self._table, self._schema.group_position)[0]

    def kriged_by(self, model: Any) -> KrigedRows | None:
        if isinstance(model, DefaultModel) and isinstance(model.part_, TrendKriging):
            return model.part_.at(self._examples(model))
        if isinstance(model, LocalKriging):
            X = self._table.native(without=self._schema.group_position)
            return KrigedRows.of(model, X, self._schema.groups(self._table), self._y_known)
        return None

    def _examples(self, model: DefaultModel) -> Examples:
        if (key := id(model.reader_)) not in self._read:
            X = self._table.native(without=self._schema.group_position)
            groups = self._schema.groups(self._table) if model.has_graphs_ else None
            self._read[key] = model.reader_.read(X, groups)._replace(y=self._y_known)
        return self._read[key]
