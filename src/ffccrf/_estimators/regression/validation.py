"""Whether automatic kernels make held-out predictions worse than the base models alone.

A trial is unfair to kernels: the out-of-fold prediction of a held-out row's neighbour comes from
a model that saw that row's label, so their errors oppose each other as no new row's do. Before
kernels are dropped, that handicap is measured on the first fold and divided out.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from ffccrf._base_models.out_of_fold import fit_base_models
from ffccrf._base_models.readers import ColumnReader
from ffccrf._estimators.parameters import runner_of
from ffccrf._estimators.regression.candidates import Bases, CandidateField, learn_field
from ffccrf._estimators.regression.settings import RegressionOptions, mean_request
from ffccrf._gaussian.held_out import run_trials
from ffccrf._gaussian.nodes import Nodes
from ffccrf._learning.trials import fold_trial, shares_groups

# The factor by which the kernels may raise the held-out squared error.
_TOLERATED_RATIO = 1.002


def validated(options: RegressionOptions, bases: Bases, field: CandidateField) -> CandidateField:
    """Return the field, or else the first with fewer kernels that does held-out rows no harm."""
    blind = cache(lambda: _blind_to_first_fold(options, bases))
    if not _is_worse(options, bases, field, blind):
        # Strong coupling is no fault in kernels that have just proved themselves.
        return field._replace(learned=field.learned._replace(at_bound=False))
    while True:
        # Kernels on residuals act only through labels, so they are the last to go.
        safer = field.kernels.where(lambda _, kernel: kernel.on == "residuals")
        if len(safer.named) == len(field.kernels.named):
            safer = replace(safer, named=[])
        field = learn_field(options, bases, safer)
        if not _is_worse(options, bases, field, blind):
            return field


def _is_worse(
    options: RegressionOptions,
    bases: Bases,
    field: CandidateField,
    blind: Callable[[], Bases | None],
) -> bool:
    if not field.kernels.named or (ratio := field.outcomes[0].error_ratio()) <= _TOLERATED_RATIO:
        return False
    learns = not all(isinstance(model, ColumnReader) for _, model in bases.estimators)
    rows, first = field.nodes.rows, bases.folds[0]
    leaks = learns and options.neighbors != "batch" and shares_groups(rows, first)
    if not leaks or (fair := blind()) is None:
        return True

    def on_first_fold(nodes: Nodes) -> float:
        request = mean_request(options, field.learned.weights, bases.data.seed)
        trials, runner = [fold_trial(rows, first)], runner_of(options)
        return run_trials(nodes, trials, request, runner, with_variances=False).error_ratio()

    fair_ratio = on_first_fold(fair.nodes(field.kernels)[0])
    return ratio * fair_ratio > _TOLERATED_RATIO * on_first_fold(field.nodes)


def _blind_to_first_fold(options: RegressionOptions, bases: Bases) -> Bases | None:
    """Predict out of fold with models that never saw the first fold's labels, if any fit."""
    data, hidden = bases.data, bases.folds[0][1]
    folds = [(train[~np.isin(train, hidden)], test) for train, test in bases.folds]
    if not all(len(train) for train, _ in folds):
        return None
    position, runner = data.schema.group_position, runner_of(options)
    try:
        _, predictions = fit_base_models(
            bases.estimators, data.table, data.y, position, folds, runner, refit=False
        )
    except ValueError:
        # These folds are smaller than the user's, and may lack a category or enough rows.
        return None
    return replace(bases, predictions=predictions)
