"""The frozen models within a base model, however deep in a pipeline or an ensemble."""

from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def has_frozen_predictor(model: Any) -> bool:
    """Whether a frozen model's predictions go into this one's, and not only into its features."""
    pipelines = [p for p in (model, *model.get_params().values()) if isinstance(p, Pipeline)]
    steps = [step for p in pipelines for _, step in p.steps[:-1] if hasattr(step, "get_params")]
    in_features = {id(part) for step in steps for part in (step, *step.get_params().values())}
    return any(id(part) not in in_features for part in _frozen_parts(model).values())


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
