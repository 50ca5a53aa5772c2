"""scikit-learn's boosted trees, sized for the table."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from ffccrf._base_models.defaults.examples import Examples
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats, Mask

# Each split sees this share of the columns, which makes the trees differ and so average better.
_COLUMN_SHARE = 0.4
# Longer steps than this fit the noise.
_MAX_STEP = 0.3


class Effort(NamedTuple):
    """The most trees, leaves and bins, and the sum of the learning rate over that many trees."""

    n_trees: int
    n_leaves: int
    total_rate: float
    n_bins: int = 255


# Each pair is for the final model and for its stand-in in a fold, which serves only to learn
# weights and intervals. With a third of the work, it errs by 1 to 3% more. A tree costs 10 µs in
# every call of predict, so there are few.
# Plain trees must build the whole prediction, for which small ones are the cheapest way.
PLAIN = Effort(115, 24, total_rate=14), Effort(60, 16, total_rate=14)
# Trees that correct a linear model have less far to go, and after the labels nearby, less still.
AFTER_LINEAR = Effort(120, 24, total_rate=12), Effort(70, 16, total_rate=13)
AFTER_NEARBY = Effort(85, 31, total_rate=6.8), Effort(40, 16, total_rate=7, n_bins=63)


@dataclass(frozen=True)
class Trees(Stored):
    """Boosting's thresholds are absolute, so it learns ``y / scale``."""

    model: Any
    scale: float

    @classmethod
    def fit(cls, rows: Examples, seed: int, effort: Effort) -> Self:
        columns, is_category, y, weights = rows.encoded, rows.is_category, rows.y, rows.weights
        n_rows = len(y)
        # A table supports more and larger trees as it grows, in full from about 500 rows.
        share = float(np.clip(np.sqrt(n_rows / 500), 0.1, 1))
        n_trees = max(round(share * effort.n_trees), 10)
        model = HistGradientBoostingRegressor(
            learning_rate=min(share * effort.total_rate / n_trees, _MAX_STEP),
            max_iter=n_trees,
            # Large trees need about 300 rows a leaf, and a leaf holds 0.2% of the rows at least.
            max_leaf_nodes=int(np.clip(n_rows // 300, 8, effort.n_leaves)),
            min_samples_leaf=int(np.clip(n_rows // 500, 5, 20)),
            # Categories need a bin each.
            max_bins=255 if is_category.any() else effort.n_bins,
            max_features=_COLUMN_SHARE,
            early_stopping=False,
            categorical_features=is_category if is_category.any() else None,
            random_state=seed,
        )
        # The trees refuse a column that is all gaps, as one fold's may be.
        if (is_empty := np.isnan(columns).all(axis=0)).any():
            columns = np.where(is_empty, 0.0, columns)
        if weights is not None:
            columns = _binned(columns, is_category, model.max_bins)
        scale = float(y.std()) or 1.0
        return cls(model.fit(columns, y / scale, sample_weight=weights), scale)

    def predict(self, rows: Examples) -> Floats:
        return self.scale * self.model.predict(rows.encoded)


def _binned(columns: Floats, is_category: Mask, n_bins: int) -> Floats:
    """Round each number to the nearest of its column's quantiles.

    Given weights, the trees would sort a column again for each of its bins.
    """
    binned = columns.copy()
    for column in (binned[:, j] for j in np.flatnonzero(~is_category)):
        present = ~np.isnan(column)
        if len(np.unique(values := column[present])) > n_bins:
            levels = np.quantile(values, (np.arange(n_bins) + 0.5) / n_bins, method="nearest")
            column[present] = levels[np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, values)]
    return binned
