"""Base predictions that are already in X."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from ffccrf._base_models.prediction import BasePrediction
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column
from ffccrf._table.table import Table


class ColumnReader(Stored, BaseEstimator, ABC):
    """A base model that has nothing to fit."""

    @abstractmethod
    def _listed(self) -> list[Column]:
        """Return the columns that hold the prediction."""

    @abstractmethod
    def _check(self, table: Table, classes: NDArray[Any] | None, user: str) -> None:
        """Refuse columns that cannot predict these `classes`, or numbers if there are none."""

    @abstractmethod
    def _read(self, table: Table, user: str) -> BasePrediction:
        """Return the prediction; `user` names the base model in messages."""


class PredictionColumn(ColumnReader):
    """A base prediction that is already a column of X.

    Parameters
    ----------
    column : str or int
        The name or position of the column, in the units of y. NaN means no prediction.
    confidence : str or int, optional
        A column of weights, at least 0, that multiply this prediction's α row by row, such as
        inverse variances. They are used unscaled, and NaN counts as 0. By default all are 1.

    Examples
    --------
    >>> from ffccrf import PredictionColumn
    >>> PredictionColumn("aod", confidence="quality")
    PredictionColumn(column='aod', confidence='quality')
    """

    def __init__(self, column: Column, *, confidence: Column | None = None) -> None:
        self.column = column
        self.confidence = confidence

    def _describe(self) -> str:
        return f"base prediction in column {self.column!r}"

    def _listed(self) -> list[Column]:
        return [self.column]

    def _check(self, table: Table, classes: NDArray[Any] | None, user: str) -> None:
        if classes is not None:
            raise ValueError(
                f"{user} has no predict_proba. Use ProbabilityColumns for probabilities in X."
            )

    def _read(self, table: Table, user: str) -> BasePrediction:
        values = table.finite_numbers(table.position(self.column, user), user)
        if self.confidence is None:
            return BasePrediction.of(values)
        confidence = np.nan_to_num(
            table.finite_numbers(table.position(self.confidence, user), user)
        )
        if confidence.max() > 1e100:
            raise ValueError(
                f"{user} has a confidence beyond 1e100 in column {self.confidence!r}. Rescale it."
            )
        if confidence.min() < 0:
            raise ValueError(
                f"{user} has a negative confidence in column {self.confidence!r}. Use 0 for no "
                "trust and larger numbers for more, such as inverse variances."
            )
        return BasePrediction.of(values, confidence)
