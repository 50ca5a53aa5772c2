"""A model that was fitted elsewhere, and needs no folds."""

from typing import Any

from sklearn.frozen import FrozenEstimator

from ffccrf._base_models.adapter import Adapter


class FrozenAdapter(Adapter):
    """A pipeline or an ensemble around a frozen model has more to fit, and is no such model."""

    is_fitted = True

    @classmethod
    def serves(cls, model: Any) -> bool:
        return isinstance(model, FrozenEstimator)
