"""Base models that cannot be refitted, whose predictions may not be out of fold at all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from ffccrf._base_models.out_of_fold import Respond, fit_fold, point_predictions
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats, Fold
from ffccrf._table.table import Table

# A fold's model has fewer rows to learn from, which seldom costs a fifth of the squared error.
_SUSPICIOUS_RATIO = 0.8


def warn_of_frozen(
    estimators: list[tuple[str, Any]],
    predictions: list[BasePrediction],
    table: Table,
    y: NDArray[Any],
    group_position: int | None,
    folds: list[Fold],
    *,
    targets: Floats | None = None,
    respond: Respond = point_predictions,
) -> None:
    """Warn of each frozen model that predicts a fold far better than its like can unseen.

    `targets` are the labels in the shape of the predictions, if y is not.
    """
    for (name, model), prediction in zip(estimators, predictions, strict=True):
        if (thawed := _thawed(model)) is None:
            continue
        test = folds[0][1]
        try:
            honest = fit_fold(thawed, table.native(without=group_position), y, folds[0], respond)
        except Exception:
            # A frozen model need not be one that can be fitted here. Then nothing clears it.
            finding = "could not be checked against a refitted copy"
        else:
            truth = (y if targets is None else targets)[test]
            own, unseen = (np.nanmean((p - truth) ** 2) for p in (prediction.values[test], honest))
            if own >= _SUSPICIOUS_RATIO * unseen:
                continue
            finding = "predicts the training rows far better than a copy refitted without them"
        warn_user(
            f"Base model {name!r} is frozen and {finding}. If it has seen these labels, it gets "
            "too much weight and the intervals are too narrow: pass it unfrozen. If it has not, "
            "put its predictions in X and pass that column as the base model."
        )


def _thawed(model: Any) -> Any:
    """Return an unfitted copy in which no part that predicts is frozen, or None if none was."""
    if isinstance(model, FrozenEstimator):
        return clone(model.estimator, safe=False)
    parts = {
        key: clone(part.estimator, safe=False)
        for key, part in model.get_params().items()
        if isinstance(part, FrozenEstimator) and hasattr(part, "predict")
    }
    return clone(model).set_params(**parts) if parts else None
