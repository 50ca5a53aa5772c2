"""Kriging as a base model: new rows with their trend, their graphs and any known labels."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ffccrf._base_models.fold_plans import covering, in_row_order
from ffccrf._base_models.kriging.estimator import LocalKriging
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._kriging import Kriging, KrigingCovariance, KrigingLabels
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats, Fold, Indices
from ffccrf._table.table import Table


class KrigedRows(NamedTuple):
    kriging: Kriging
    points: Floats
    groups: Indices | None
    trend: Floats
    y_known: Floats | None

    @classmethod
    def of(
        cls, model: LocalKriging, X: Any, groups: Indices | None, y_known: Floats | None
    ) -> "KrigedRows":
        points, trend = model._read(deepcopy(X))  # the trend may write to it
        return cls(model._kriging, points, groups, trend, y_known)

    def predict(self) -> BasePrediction:
        """A known row is predicted from the others, as the training rows were."""
        kriging, known = self._with_known()
        mean, variance = kriging.predict(self.points, self.groups)
        if len(known):
            mean[known], variance[known] = kriging.held_out(rows=slice(-len(known), None))
        return BasePrediction(self.trend + mean, None, variance)

    def draw_errors(self, n_draws: int, rng: np.random.Generator) -> Floats:
        return self._with_known()[0].draw_errors(self.points, self.groups, n_draws, rng)

    def _with_known(self) -> tuple[Kriging, Indices]:
        if self.y_known is None:
            return self.kriging, np.empty(0, np.intp)
        labels = KrigingLabels.of(self.points, self.y_known - self.trend, self.groups)
        return self.kriging.joined(labels), np.flatnonzero(labels.usable)


def fit_kriging(
    model: LocalKriging,
    X: Any,
    y: Floats,
    groups: Indices | None,
    y_std: Floats | None,
    folds: list[Fold],
    runner: Runner,
) -> tuple[LocalKriging, BasePrediction]:
    """Return the model of all rows, and out-of-fold predictions that share its covariance."""
    fitted = clone(model)._fit(deepcopy(X), y.copy(), groups, y_std)
    folds, covariance = covering(folds, len(y)), fitted._kriging.covariance
    tasks = ((clone(model), covariance, X, y, groups, y_std, fold) for fold in folds)
    held_out = in_row_order(runner.map(_of_fold, tasks, len(folds), "kriging"), folds)
    return fitted, BasePrediction(held_out[:, 0].copy(), None, held_out[:, 1].copy())


def _of_fold(
    model: LocalKriging,
    covariance: KrigingCovariance,
    X: Any,
    y: Floats,
    groups: Indices | None,
    y_std: Floats | None,
    fold: Fold,
) -> Floats:
    table, (train, test) = Table(X), fold
    known_groups, new_groups = (None if groups is None else groups[rows] for rows in fold)
    errors = None if y_std is None else y_std[train]
    model._fit(table.native(train), y[train], known_groups, errors, covariance)
    predicted = KrigedRows.of(model, table.native(test), new_groups, None).predict()
    return np.column_stack([predicted.values, predicted.variance])  # type: ignore[list-item]
