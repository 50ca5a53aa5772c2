"""The interface behind which every kind of base model looks alike."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import column_or_1d, get_tags

from ffccrf._base_models.frozen_parts import has_frozen_predictor
from ffccrf._base_models.out_of_fold import out_of_fold_beside
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.probabilities import class_probabilities, fit_classifier
from ffccrf._base_models.rows import BaseRows, FoldPlan
from ffccrf._support.types import Column, Floats, Fold
from ffccrf._table.positions import Positions
from ffccrf._table.table import Table


@dataclass(frozen=True)
class Adapter:
    """A named base model. These methods serve any scikit-learn regressor or classifier.

    Another kind of model is a direct subclass that `serves` it, and overrides what differs.
    Adapters are never stored: ``estimators_`` holds the models themselves.
    """

    name: str
    model: Any

    # Whether it came fitted, and so learns nothing from the labels of ``fit``.
    is_fitted: ClassVar[bool] = False
    # Whether each row brings a reading of its own, and no function of the other columns.
    is_measurement: ClassVar[bool] = False

    @classmethod
    def serves(cls, model: Any) -> bool:
        return True

    @property
    def in_y_units(self) -> bool:
        """Whether it learns and answers in y's own units, and not on a transformer's scale."""
        return self.is_fitted or has_frozen_predictor(self.model)

    @property
    def allows_nan(self) -> bool:
        return isinstance(self.model, BaseEstimator) and get_tags(self.model).input_tags.allow_nan

    @property
    def columns(self) -> list[Column]:
        """The columns of X that already hold its prediction."""
        return []

    @property
    def positions(self) -> Positions | None:
        """The columns that it found to say where a row is."""
        return None

    def check(self, table: Table, classes: NDArray[Any] | None) -> None:
        """Refuse a model that cannot serve, before any takes its time."""
        if classes is not None and not hasattr(self.model, "predict_proba"):
            raise ValueError(
                f"Base model {self.name!r} has no predict_proba. Wrap a classifier in "
                "CalibratedClassifierCV, or use ProbabilityColumns for probabilities in X."
            )

    def fit(self, rows: BaseRows) -> Self:
        """Return a fitted copy."""
        if self.is_fitted:
            return replace(self, model=clone(self.model))
        try:
            return replace(self, model=_fitted_copy(self.model, rows))
        except (TypeError, ValueError):
            if not rows.geometry_axes():
                raise
        # Few models read shapes, and none says whether it does. The others get coordinates.
        model = _fitted_copy(self.model, rows.with_plain_geometry())
        if not _reads_coordinates(model, rows):
            raise TypeError(
                f"Base model {self.name!r} cannot be fitted to a geometry column. Put it in a "
                "pipeline whose first step drops the geometry, or turns it into numbers."
            )
        return replace(self, model=model)

    def predict(self, rows: BaseRows, with_variance: bool = False) -> BasePrediction:
        """Predict rows, whose labels, if they have some, may inform the others."""
        if _reads_coordinates(self.model, rows):
            rows = rows.with_plain_geometry()
        if rows.classes is None:
            values = column_or_1d(self.model.predict(rows.features()), dtype=np.float64)
        else:
            values = class_probabilities(self.model, rows.features(), rows.classes)
        if np.isinf(values).any():
            raise ValueError(f"Base model {self.name!r} predicted infinity. Clip its predictions.")
        return BasePrediction.of(values)

    def draw_errors(self, rows: BaseRows, n_draws: int, rng: np.random.Generator) -> Floats | None:
        """Return joint draws (n, n_draws) of its errors, if it knows how they are correlated."""
        return None

    def leave_one_out(self, rows: BaseRows) -> BasePrediction | None:
        """Predict each training row from all the others, with a variance, if that is cheap."""
        return None

    def cross_fit(self, rows: BaseRows, plan: FoldPlan) -> tuple[Self, BasePrediction]:
        """Return a copy fitted to all rows, and each row's prediction from the other folds."""
        if self.is_fitted:
            return self.fit(rows), self.predict(rows.unlabelled(), with_variance=True)
        fitted, held_out = out_of_fold_beside(
            partial(self.fit, rows),
            partial(self._stacked_fold, rows),
            plan.folds,
            rows.table.n_rows,
            plan.runner,
            f"base models: {self.name}",
        )
        return fitted, BasePrediction.unstacked(held_out)

    def predict_fold(self, rows: BaseRows, fold: Fold) -> BasePrediction:
        """Predict a fold's test rows with a copy that is fitted to its training rows."""
        train, test = fold
        return self.fit(rows.take(train)).predict(rows.take(test).unlabelled(), with_variance=True)

    def _stacked_fold(self, rows: BaseRows, fold: Fold) -> Floats:
        return self.predict_fold(rows, fold).stacked()


def _fitted_copy(model: Any, rows: BaseRows) -> Any:
    if rows.classes is not None:
        return fit_classifier(model, rows)
    model = clone(model)
    model.fit(rows.features(), rows.y.copy())
    return model


def _reads_coordinates(model: Any, rows: BaseRows) -> bool:
    """Whether a model was fitted to a geometry's coordinates, and not to its shapes."""
    if not rows.table.geometries:
        return False
    seen = {*getattr(model, "feature_names_in_", ())} - {*rows.table.names}
    return any(rows.table.name(j) in seen for j in rows.geometry_axes())
