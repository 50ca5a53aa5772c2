"""Base predictions: out of fold for learning, and from the refitted models afterwards."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import column_or_1d

from ffccrf._base_models.fold_plans import covering, in_row_order
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.readers import ColumnReader
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats, Fold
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
    respond: Respond = point_predictions,
) -> tuple[list[tuple[str, Any]], list[BasePrediction]]:
    """Return the models, fitted on all rows, and their out-of-fold predictions."""
    fitted, predictions = {}, {}
    for name, estimator in estimators:
        if isinstance(estimator, ColumnReader):
            fitted[name], predictions[name] = (
                clone(estimator),
                estimator._read(table, f"Base model {name!r}"),
            )
    learners = [(name, model) for name, model in estimators if name not in fitted]
    if learners:
        folds = covering(folds, table.n_rows)
        X = table.native(without=group_position)
        splits: list[Fold | None] = [*folds, None]
        tasks = ((clone(model), X, y, split, respond) for _, model in learners for split in splits)
        results = iter(runner.map(fit_fold, tasks, len(learners) * len(splits), "base models"))
        for name, _ in learners:
            predictions[name] = _checked(name, in_row_order([next(results) for _ in folds], folds))
            fitted[name] = next(results)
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
        else _checked(name, respond(model, deepcopy(table.native(without=group_position))))
        for name, model in estimators
    ]


def fit_fold(model: Any, X: Any, y: NDArray[Any], fold: Fold | None, respond: Respond) -> Any:
    """Return the predictions of a fold's test rows, or for no fold the model fitted on all."""
    # A model may write to what it is given, or keep it. Picking a fold's rows copies them too.
    if fold is None:
        model.fit(deepcopy(X), y.copy())
        return model
    table, (train, test) = Table(X), fold
    model.fit(table.native(train), y[train])
    return respond(model, table.native(test))


def _checked(name: str, values: Floats) -> BasePrediction:
    if np.isinf(values).any():
        raise ValueError(f"Base model {name!r} predicted infinity. Clip its predictions.")
    return BasePrediction.of(values)
