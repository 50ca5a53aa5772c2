"""Base predictions of classes: read from X, or asked of a classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.readers import ColumnReader
from ffccrf._base_models.rows import BaseRows
from ffccrf._support.types import Column, Floats
from ffccrf._table.table import Table


class ProbabilityColumns(ColumnReader):
    """Class probabilities that are already columns of X, such as a network's softmax.

    Parameters
    ----------
    columns : sequence of str or int
        One name or position for each class, in the order of ``classes_``, which is sorted. Each
        row is divided by its sum, so votes and percentages do too. A row with NaN, or of all
        zeros, has no prediction.

    Examples
    --------
    >>> from ffccrf import ProbabilityColumns
    >>> ProbabilityColumns(["p_crop", "p_forest", "p_water"])
    ProbabilityColumns(columns=['p_crop', 'p_forest', 'p_water'])
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns

    def _describe(self) -> str:
        listed = self._listed()
        return f"probabilities in columns {listed[0]!r} to {listed[-1]!r}"

    def _listed(self) -> list[Column]:
        return np.array(self.columns, dtype=object, ndmin=1).tolist()

    def _positions(self, table: Table, user: str) -> list[int]:
        return [table.position(column, user) for column in self._listed()]

    def _check(self, table: Table, classes: NDArray[Any] | None, user: str) -> None:
        if classes is None:
            raise ValueError(f"{user} holds probabilities. Use PredictionColumn for a regressor.")
        listed, labels = self._listed(), classes.tolist()
        names, spelled = [c for c in listed if isinstance(c, str)], [*map(str, labels)]
        is_shuffled = names != spelled and sorted(names) == sorted(spelled)
        if is_shuffled or not len(listed) == len({*self._positions(table, user)}) == len(labels):
            raise ValueError(
                f"{user} has the columns {listed}, which do not match the {len(labels)} classes "
                f"of y. Give one column for each of {labels}, in that order."
            )

    def _read(self, table: Table, user: str) -> BasePrediction:
        positions = self._positions(table, user)
        values = table.matrix(positions, user)
        if (negative := (values < 0).any(axis=0)).any():
            raise ValueError(
                f"{user} has negative probabilities in column "
                f"{table.name(positions[negative.argmax()])!r}. Apply a softmax to logits, and "
                "mark a missing prediction with NaN."
            )
        sums = values.sum(axis=1, keepdims=True)
        return BasePrediction.of(values / np.where(sums > 0, sums, np.nan))


def fit_classifier(model: Any, rows: BaseRows) -> Any:
    """Return a copy that is fitted to those of the rows that have a label."""
    assert rows.classes is not None
    if not len(known := np.flatnonzero(rows.y >= 0)):
        raise ValueError("cv gave a fold that trains on no label. Use fewer folds.")
    # A fold may hold out every class but one, which most classifiers refuse.
    model = clone(model) if np.ptp(rows.y[known]) else DummyClassifier()
    labelled = rows if len(known) == len(rows.y) else rows.take(known)
    model.fit(labelled.features(), _as_taught(rows.classes)[labelled.y])
    return model


def class_probabilities(model: Any, X: Any, classes: NDArray[Any]) -> Floats:
    """Return a column for each of the `classes`, with 0 for those that the model never saw."""
    places = {label: place for place, label in enumerate(_as_taught(classes).tolist())}
    own = np.asarray(model.classes_).tolist()
    if not all(label in places for label in own):
        raise ValueError(
            f"A base model has the classes {own}, which do not match those of y, {[*places]}. "
            "Give a model of the same classes."
        )
    given = np.asarray(model.predict_proba(X), dtype=np.float64)
    if (given < 0).any():
        raise ValueError("A base model gave negative probabilities. Apply a softmax to logits.")
    probabilities = np.zeros((len(given), len(classes)))
    probabilities[:, [places[label] for label in own]] = given
    return probabilities


def _as_taught(classes: NDArray[Any]) -> NDArray[Any]:
    """scikit-learn takes numbers and text as labels; others, such as dates, are numbered."""
    is_plain = classes.dtype.kind in "biufU" or all(isinstance(label, str) for label in classes)
    return classes if is_plain else np.arange(len(classes))
