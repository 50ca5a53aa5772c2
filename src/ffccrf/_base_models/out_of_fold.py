"""Base predictions: out of fold for learning, and from the refitted models afterwards."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import column_or_1d

from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.readers import ColumnReader
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats, Fold, Indices
from ffccrf._table.table import Table

# Asks a fitted model about some rows, for one column (n,) or several (n, c).
Respond = Callable[[Any, Any], Floats]


def point_predictions(model: Any, X: Any) -> Floats:
    return column_or_1d(model.predict(X), dtype=np.float64)


def fit_base_models(
    estimators: list[tuple[str, Any]],
    table: Table,
    y: NDArray[Any],
    group_position: int | None,
    folds: list[Fold],
    runner: Runner,
    *,
    refit: bool = True,
    respond: Respond = point_predictions,
) -> tuple[list[tuple[str, Any]], list[BasePrediction]]:
    """Return the models, fitted on all rows if `refit`, and their out-of-fold predictions."""
    fitted, predictions = {}, {}
    for name, estimator in estimators:
        if isinstance(estimator, ColumnReader):
            fitted[name], predictions[name] = (
                clone(estimator),
                estimator._read(table, f"Base model {name!r}"),
            )
    learners = [(name, model) for name, model in estimators if name not in fitted]
    if learners:
        folds = _covering(folds, table.n_rows)
        X = table.native(without=group_position)
        splits: list[Fold | None] = [*folds, None] if refit else [*folds]
        tasks = ((clone(model), X, y, split, respond) for _, model in learners for split in splits)
        results = iter(runner.map(_fit, tasks, len(learners) * len(splits), "base models"))
        tested = np.concatenate([test for _, test in folds])
        for name, model in learners:
            held_out = np.concatenate([next(results) for _ in folds])
            predictions[name] = _checked(name, _averaged(held_out, tested))
            fitted[name] = next(results) if refit else model
    for name, prediction in predictions.items():
        if prediction.confidence is not None and not prediction.confidence.any():
            raise ValueError(
                f"Base model {name!r} has no prediction with a positive confidence in the "
                "training rows, so its weight cannot be learned. Drop it, or use a DummyRegressor."
            )
    names = [name for name, _ in estimators]
    return [(name, fitted[name]) for name in names], [predictions[name] for name in names]


def predict_base_models(
    estimators: list[tuple[str, Any]],
    table: Table,
    group_position: int | None,
    respond: Respond = point_predictions,
) -> list[BasePrediction]:
    return [
        model._read(table, f"Base model {name!r}")
        if isinstance(model, ColumnReader)
        else _checked(name, respond(model, table.native(without=group_position)))
        for name, model in estimators
    ]


def _covering(folds: list[Fold], n_rows: int) -> list[Fold]:
    """Add folds for the rows that none holds out, such as the start of a time series."""
    tested = np.zeros(n_rows, dtype=bool)
    for _, test in folds:
        tested[test] = True
    untested = np.flatnonzero(~tested)
    # No added fold holds out more than a fifth of all rows, or its model would be a poor stand-in.
    count = min(-(-5 * len(untested) // n_rows), len(untested))
    added = [untested[start::count] for start in range(count)]
    return [*folds, *((np.delete(np.arange(n_rows), test), test) for test in added)]


def _fit(model: Any, X: Any, y: NDArray[Any], fold: Fold | None, respond: Respond) -> Any:
    """Return the predictions of a fold's test rows, or for no fold the model fitted on all."""
    if fold is None:
        model.fit(X, y)
        return model
    table, (train, test) = Table(X), fold
    model.fit(table.native(train), y[train])
    return respond(model, table.native(test))


def _averaged(held_out: Floats, tested: Indices) -> Floats:
    """A splitter may hold a row out several times."""
    counts = np.bincount(tested)
    sums = [np.bincount(tested, column) for column in held_out.reshape(len(tested), -1).T]
    return (np.array(sums) / counts).T.reshape(len(counts), *held_out.shape[1:])


def _checked(name: str, values: Floats) -> BasePrediction:
    if np.isinf(values).any():
        raise ValueError(f"Base model {name!r} predicted infinity. Clip its predictions.")
    return BasePrediction.of(values)
