"""All base models at once: the two stages through which both estimators reach the adapters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.adapters import adapter_of
from ffccrf._base_models.frozen_parts import thawed
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.rows import BaseRows, FoldPlan
from ffccrf._support.messages import warn_user
from ffccrf._support.significance import is_significant
from ffccrf._support.types import Fold

# A fold's model has fewer rows to learn from, which seldom costs a fifth of the squared error.
_SUSPICIOUS_RATIO = 0.8


def fit_base_models(
    models: list[Adapter], rows: BaseRows, plan: FoldPlan
) -> tuple[list[Adapter], list[BasePrediction]]:
    """Return the fitted models, and their out-of-fold predictions on the modelled scale."""
    fitted, predictions = [], []
    for model in models:
        own = rows.in_y_units() if rows.transform is not None and model.in_y_units else rows
        of_all_rows, held_out = model.cross_fit(own, plan)
        if held_out.confidence is not None and not held_out.confidence.any():
            raise ValueError(
                f"Base model {model.name!r} has no prediction with a positive confidence in the "
                "training rows, so its weight cannot be learned. Drop it, or use a DummyRegressor."
            )
        _warn_if_frozen(model, held_out, own, plan.folds)
        fitted.append(of_all_rows)
        predictions.append(held_out if own is rows else _transformed(held_out, rows))
    return fitted, predictions


def predict_base_models(
    models: list[Adapter],
    rows: BaseRows,
    in_y_units: Sequence[str] = (),
    with_variance: bool = False,
) -> list[BasePrediction]:
    """Predict on the modelled scale. `in_y_units` names the models that need the transform.

    Only the first model that has a variance of its own is asked for it.
    """
    predictions = []
    for model in models:
        if model.name in in_y_units:
            predictions.append(_transformed(model.predict(rows.in_y_units()), rows))
        else:
            predictions.append(model.predict(rows, with_variance))
            with_variance &= predictions[-1].variance is None
    return predictions


def _transformed(prediction: BasePrediction, rows: BaseRows) -> BasePrediction:
    assert rows.transform is not None
    values = rows.transform.of_predictions(prediction.values)
    return replace(prediction, values=values, variance=None)


def _warn_if_frozen(
    model: Adapter, held_out: BasePrediction, rows: BaseRows, folds: list[Fold]
) -> None:
    """Warn of a frozen model that predicts a fold far better than its like can unseen."""
    if (unfrozen := thawed(model.model)) is None:
        return
    (train, test), truth = folds[0], rows.y
    if rows.classes is not None:
        test, truth = test[rows.y[test] >= 0], rows.y[:, None] == np.arange(len(rows.classes))
    try:
        honest = adapter_of(model.name, unfrozen).predict_fold(rows, (train, test)).values
    except Exception:
        # A frozen model need not be one that can be fitted here. Then nothing clears it.
        finding = "could not be checked against a refitted copy"
    else:
        own, unseen = (
            np.square(values - truth[test]).reshape(len(test), -1).sum(axis=1)
            for values in (held_out.values[test], honest)
        )
        # Each row's gain is relative, or a few large errors would hide a gain on all the others.
        gains = np.nan_to_num((unseen - own) / (unseen + own + 1e-300))
        if np.nanmean(own) >= _SUSPICIOUS_RATIO * np.nanmean(unseen) or not is_significant(
            gains, 2
        ):
            return
        finding = "predicts the training rows far better than a copy refitted without them"
    warn_user(
        f"Base model {model.name!r} is frozen and {finding}. If it has seen these labels, it gets "
        "too much weight and the intervals are too narrow: pass it unfrozen. If it has not, "
        "put its predictions in X and pass that column as the base model."
    )
