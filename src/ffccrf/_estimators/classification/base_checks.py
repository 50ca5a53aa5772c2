"""Two ways in which good base probabilities would look worthless to the field."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._discrete.nodes import UNKNOWN, one_hot
from ffccrf._support.messages import warn_user
from ffccrf._support.sampling import sample_rows
from ffccrf._support.significance import is_significant
from ffccrf._support.types import Fold, Indices, Mask

# The best of all orders gains a few standard errors by chance.
_ORDER_ERRORS = 4.0
_ORDER_ROWS = 10_000


def hidden_classes(folds: list[Fold], y: Indices, n_classes: int) -> Mask:
    """Return the classes of several rows that some fold tests without training on them."""
    hidden = np.zeros(n_classes, dtype=bool)
    for train, test in folds:
        hidden[np.setdiff1d(y[test], np.append(y[train], UNKNOWN))] = True
    return hidden & (np.bincount(y[y != UNKNOWN], minlength=n_classes) > 1)


def warn_of_hidden(classes: NDArray) -> None:
    warn_user(
        f"A fold of cv holds out every row of the classes {classes.tolist()[:10]}, so base models "
        "are tried on shuffled rows of those, and their probabilities may be too sure for new "
        "groups. Give each class several groups, or use folds that shuffle."
    )


def teaching(folds: list[Fold], y: Indices, hidden: Mask) -> list[Fold]:
    """Return the folds, with the rows of the `hidden` classes dealt out among all of them.

    A model that never saw a class gives it no probability, which says nothing of the model that
    is fitted to all rows.
    """
    if not hidden.any():
        return folds
    is_dealt = np.append(hidden, False)[y]
    dealt = np.flatnonzero(is_dealt)[np.argsort(y[is_dealt], kind="stable")]
    turns = np.arange(len(dealt)) % max(len(folds), 2)
    mended = (
        (
            np.union1d(train[~is_dealt[train]], dealt[turns != k]),
            np.union1d(test[~is_dealt[test]], dealt[turns == k]),
        )
        for k, (train, test) in enumerate(folds)
    )
    return [fold for fold in mended if len(fold[1])]


def warn_of_order(model: Adapter, prediction: BasePrediction, y: Indices, classes: NDArray) -> None:
    """Warn if a model's columns of probabilities fit the classes far better in another order."""
    rows = np.flatnonzero((y != UNKNOWN) & ~np.isnan(prediction.values[:, 0]))
    if not (model.columns and len(rows)):
        return
    rows = rows[sample_rows(len(rows), _ORDER_ROWS)]
    # Centred, so that a column that is always high does not seem to suit the commonest class.
    values, labels = prediction.values[rows] - prediction.values[rows].mean(axis=0), y[rows]
    order = linear_sum_assignment(one_hot(labels, len(classes)).T @ values, maximize=True)[1]
    places = np.arange(len(rows))
    if is_significant(values[places, order[labels]] - values[places, labels], _ORDER_ERRORS):
        warn_user(
            f"Base model {model.name!r} has the columns {model.columns} for the sorted classes "
            f"{classes.tolist()}, but the labels fit the order {[model.columns[j] for j in order]} "
            "far better. List the columns in the order of the classes."
        )
