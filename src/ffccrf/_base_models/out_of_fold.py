"""The one loop that gives each training row a prediction from a model that has not seen it."""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import TypeVar

from ffccrf._base_models.fold_plans import covering, in_row_order
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats, Fold

T = TypeVar("T")


def out_of_fold(
    predict: Callable[[Fold], Floats],
    folds: list[Fold],
    n_rows: int,
    runner: Runner,
    title: str | None = None,
) -> Floats:
    """Return a value, or a row of values, for each row.

    `predict` fits to a fold's training rows, and returns its values for the fold's test rows.
    Folds are added for the rows that none holds out.
    """
    return out_of_fold_beside(type(None), predict, folds, n_rows, runner, title)[1]


def out_of_fold_beside(
    fit_to_all: Callable[[], T],
    predict: Callable[[Fold], Floats],
    folds: list[Fold],
    n_rows: int,
    runner: Runner,
    title: str | None = None,
) -> tuple[T, Floats]:
    """Do as `out_of_fold`, and let the same workers fit the model of all rows meanwhile."""
    folds = covering(folds, n_rows)
    tasks = [(fit_to_all,), *((partial(predict, fold),) for fold in folds)]
    fitted, *held_out = runner.map(call, tasks, len(tasks), title)
    return fitted, in_row_order(held_out, folds)
