"""A trend's predictions for rows that it was not fitted on."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import column_or_1d

from ffccrf._support.types import Floats
from ffccrf._table.folds import make_folds
from ffccrf._table.repeats import find_repeats
from ffccrf._table.table import Table

N_FOLDS = 5


def held_out_trend(trend: Any, table: Table, y: Floats, seed: int) -> Floats:
    """Predict each row from the other folds: on its own rows a flexible trend leaves nothing."""
    if not (hasattr(trend, "fit") and hasattr(trend, "predict")) or isinstance(trend, type):
        raise ValueError(f"trend={trend!r} is no regressor. Pass one, such as LinearRegression().")
    if table.n_rows < 2:
        raise ValueError("A trend cannot be fitted to 1 sample. Pass more rows, or no trend.")
    predictions, n_folds = np.empty(table.n_rows), min(N_FOLDS, table.n_rows)
    repeats = find_repeats(table, y)
    sets = None if repeats is None else repeats.sets
    for train, test in make_folds(n_folds, table, y, None, None, seed, sets):
        model = clone(trend)
        model.fit(table.native(train), y[train])
        predictions[test] = trend_values(model, table.native(test))
    return predictions


def trend_values(trend: Any, X: Any) -> Floats:
    values = column_or_1d(trend.predict(X), dtype=np.float64)
    if not np.isfinite(values).all():
        raise ValueError("The trend predicted NaN or infinity. Use one that predicts every row.")
    return values
