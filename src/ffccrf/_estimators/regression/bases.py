"""The regressor's base models: the user's or the defaults, and their fit."""

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.adapters import adapters_of
from ffccrf._base_models.fitting import fit_base_models
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.rows import BaseRows
from ffccrf._estimators.inputs import Splits, TrainingTable, fold_plan
from ffccrf._estimators.parameters import Options
from ffccrf._estimators.regression.default_bases import default_names, fit_defaults


def base_names(options: Options, data: TrainingTable) -> list[str]:
    """Return the names that kernels may use as columns."""
    if options.estimators is None:
        return default_names(options, data)
    return [name for name, _ in options.estimators]


def fit_bases(
    options: Options, data: TrainingTable, splits: Splits, rows: BaseRows
) -> tuple[list[Adapter], list[BasePrediction], set[str]]:
    """Return the fitted models, their out-of-fold predictions, and the names that get no weight."""
    if options.estimators is None:
        estimators, predictions, unweighted = fit_defaults(options, data, splits)
        return adapters_of(estimators), predictions, unweighted
    plan = fold_plan(options, splits)
    return *fit_base_models(adapters_of(options.estimators), rows, plan), set()
