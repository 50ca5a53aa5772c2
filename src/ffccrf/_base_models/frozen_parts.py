"""The frozen models within a base model, however deep in a pipeline or an ensemble."""

from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import StackingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def has_frozen_predictor(model: Any) -> bool:
    """Whether a frozen model's answer is this one's, or is averaged into it.

    A model that learns on top of a frozen one can learn any scale, as a stack does from its
    members, a pipeline from its earlier steps, and kriging from its trend.
    """
    if isinstance(model, FrozenEstimator):
        return hasattr(model, "predict")
    if isinstance(model, Pipeline):
        return has_frozen_predictor(model[-1])
    if isinstance(model, StackingRegressor):
        return has_frozen_predictor(model.final_estimator)
    if isinstance(model, list | tuple):
        return any(map(has_frozen_predictor, model))
    if not isinstance(model, BaseEstimator):
        return False
    parts = model.get_params(deep=False)
    return any(has_frozen_predictor(part) for name, part in parts.items() if name != "trend")


def thawed(model: Any) -> Any:
    """Return an unfitted copy in which no part that predicts is frozen, or None if none was."""
    if isinstance(model, FrozenEstimator):
        return clone(model.estimator, safe=False)
    parts = {key: thawed(part) for key, part in _frozen_parts(model).items()}
    return clone(model).set_params(**parts) if parts else None


def _frozen_parts(model: Any) -> dict[str, Any]:
    return {
        key: part
        for key, part in model.get_params().items()
        if isinstance(part, FrozenEstimator) and hasattr(part, "predict")
    }
