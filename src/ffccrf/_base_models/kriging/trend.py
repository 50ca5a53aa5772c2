"""The trend under kriging: its honest predictions of the training rows, and its weight."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import column_or_1d

from ffccrf._base_models.out_of_fold import out_of_fold
from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.labels import KrigingLabels
from ffccrf._kriging.predictor import Kriging
from ffccrf._support.parallel import Runner
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Fold, Indices
from ffccrf._table.folds import make_folds
from ffccrf._table.repeats import find_repeats
from ffccrf._table.table import Table

N_FOLDS = 5
# A trend is stiff if its squared error on its own rows is at least this share of that on others.
STIFF = 0.8
# Labels enough to find one weight, and the deviation of its prior about 1.
N_WEIGHING, WEIGHT_WIDTH = 2000, 0.5


def fit_trend(trend: Any, table: Table, y: Floats, seed: int) -> tuple[Any, Floats]:
    """Return the fitted trend, and predictions of the training rows that err as new rows' do."""
    if not (hasattr(trend, "fit") and hasattr(trend, "predict")) or isinstance(trend, type):
        raise ValueError(f"trend={trend!r} is no regressor. Pass one, such as LinearRegression().")
    if table.n_rows < 2:
        raise ValueError("A trend cannot be fitted to 1 sample. Pass more rows, or no trend.")
    repeats = find_repeats(table, y)
    sets = None if repeats is None else repeats.sets
    folds = make_folds(min(N_FOLDS, table.n_rows), table, y, None, None, seed, sets)

    def fitted_to(rows: Indices) -> Any:
        model = clone(trend)
        model.fit(table.native(rows), y[rows])
        return model

    def predict(fold: Fold) -> Floats:
        return trend_values(fitted_to(fold[0]), table.native(fold[1]))

    predictions = out_of_fold(predict, folds, table.n_rows, Runner())
    model = fitted_to(np.arange(table.n_rows))
    own = trend_values(model, table.native(np.arange(table.n_rows)))
    # A flexible trend leaves nothing on its own rows. A stiff one's folds would only add noise.
    is_stiff = np.mean((y - own) ** 2) >= STIFF * np.mean((y - predictions) ** 2)
    return model, own if is_stiff else predictions


def trend_weight(covariance: KrigingCovariance, residuals: KrigingLabels, trend: Floats) -> float:
    """Return how much of the trend to keep, given what the neighbours tell anyway.

    A trend fitted to correlated labels credits its columns with what is regional. It is borne out
    where a row's trend and its label differ alike from what their neighbours suggest.
    """
    usable = np.flatnonzero(residuals.usable)
    rows = usable[sample_rows(len(usable), N_WEIGHING)]
    surprises = []
    for labels in (residuals, replace(residuals, values=trend)):
        mean, variance = Kriging.of(covariance, labels).held_out(rows=rows)
        surprises.append((labels.values[rows] - mean) / np.sqrt(variance + labels.noise[rows]))
    of_residuals, of_trend = surprises
    change = of_trend @ of_residuals / (of_trend @ of_trend + WEIGHT_WIDTH**-2)
    return float(np.clip(1 + change, 0, 1))


def trend_values(trend: Any, X: Any) -> Floats:
    values = column_or_1d(trend.predict(X), dtype=np.float64)
    if not np.isfinite(values).all():
        raise ValueError("The trend predicted NaN or infinity. Use one that predicts every row.")
    return values
