"""The regressor's base models: the user's or the defaults, and their fit."""

from dataclasses import replace
from itertools import compress

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.adapters import adapters_of
from ffccrf._base_models.fitting import fit_base_models
from ffccrf._base_models.rows import BaseRows
from ffccrf._estimators.inputs import Splits, TrainingTable, fold_plan
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.regression.candidates import Bases
from ffccrf._estimators.regression.default_bases import default_names, fit_defaults
from ffccrf._estimators.regression.fitted import LabelScale
from ffccrf._estimators.regression.settings import RegressionOptions
from ffccrf._kernels.gaussian_kernel import used_columns


def base_names(options: RegressionOptions, data: TrainingTable) -> list[str]:
    """Return the names that kernels may use as columns."""
    if options.estimators is None:
        return default_names(options, data)
    return [name for name, _ in options.estimators]


def fit_bases(
    options: RegressionOptions,
    data: TrainingTable,
    rows: BaseRows,
    splits: Splits,
    given: KernelSet,
) -> tuple[list[Adapter], Bases]:
    """Return all base models, fitted to the labels of `rows`, and those that enter the field."""
    data, unweighted = replace(data, y=rows.y, y_std=rows.y_std), set[str]()
    if options.estimators is None:
        estimators, predictions, unweighted = fit_defaults(options, data, splits)
        listed = adapters_of(estimators)
    else:
        plan = fold_plan(options, splits)
        listed, predictions = fit_base_models(adapters_of(options.estimators), rows, plan)
    # The user's own weights or kernels may ask for a model that would get no weight.
    unweighted -= {column for _, kernel in given.named for column in used_columns(kernel)}
    used = [options.alpha_init is not None or model.name not in unweighted for model in listed]
    models, predictions = list(compress(listed, used)), list(compress(predictions, used))
    scale = LabelScale.of(data.y, predictions, data.y_std)
    return listed, Bases(data, rows, splits, models, predictions, scale)
