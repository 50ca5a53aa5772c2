"""The regressor's base models: choosing and fitting them, and asking them about new rows."""

from typing import Any

from ffccrf._base_models.defaults import default_estimators
from ffccrf._base_models.out_of_fold import fit_base_models, predict_base_models
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._estimators.inputs import Splits, TrainingTable
from ffccrf._estimators.parameters import Options, runner_of
from ffccrf._support.types import Floats
from ffccrf._table.schema import Schema
from ffccrf._table.table import Table

Named = list[tuple[str, Any]]


def base_names(options: Options, data: TrainingTable) -> list[str]:
    """Return the names that kernels may use as columns."""
    return [name for name, _ in _listed(options, data)]


def fit_bases(
    options: Options, data: TrainingTable, splits: Splits
) -> tuple[Named, list[BasePrediction]]:
    """Return the fitted models, and their out-of-fold predictions of the training rows."""
    position, runner = data.schema.group_position, runner_of(options)
    return fit_base_models(
        _listed(options, data), data.table, data.y, position, splits.folds, runner
    )


def predict_bases(
    estimators: Named, table: Table, schema: Schema, y_known: Floats | None
) -> list[BasePrediction]:
    return predict_base_models(estimators, table, schema.group_position)


def _listed(options: Options, data: TrainingTable) -> Named:
    position = data.schema.group_position
    return list(options.estimators or default_estimators(data.table, position, data.seed))
