"""The base models of ``estimators=None``, which take whatever a table holds."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    QuantileTransformer,
    StandardScaler,
)

from ffccrf._base_models.encoder import TableEncoder
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats, Mask
from ffccrf._table.table import Table


class BoostedLinear(Stored, RegressorMixin, BaseEstimator):
    """A linear model, and trees on what it leaves, which see its prediction as a last column."""

    def __init__(self, linear: Any, trees: Any) -> None:
        self.linear = linear
        self.trees = trees

    def fit(self, X: Floats, y: Floats) -> Self:
        self.linear_ = clone(self.linear).fit(X, y)
        trend = self.linear_.predict(X)
        self.trees_ = clone(self.trees).fit(np.column_stack([X, trend]), y - trend)
        return self

    def predict(self, X: Floats) -> Floats:
        trend = self.linear_.predict(X)
        return trend + self.trees_.predict(np.column_stack([X, trend]))


def default_estimators(
    table: Table, group_position: int | None, seed: int
) -> list[tuple[str, Any]]:
    """Return boosted trees, a ridge and the two in series, under names that no column has."""
    positions = [j for j in range(table.n_columns) if j != group_position]
    if not positions:
        raise ValueError("X has only the group_column. Add features, or give estimators.")
    # The encoder sees X without the group column. Constant columns would only change which
    # others the trees draw at random.
    kinds = {place: table.kind(j) for place, j in enumerate(positions) if table.varies(j)}
    numbers = [place for place, kind in kinds.items() if kind != "text"]
    categories = [place for place, kind in kinds.items() if kind == "text"]
    is_category = np.array([False] * len(numbers) + [True] * len(categories) or [False])
    linear = _linear(is_category, table.n_rows, seed)
    correction = _trees(np.append(is_category, False), table.n_rows, seed)
    models = {
        "trees": _trees(is_category, table.n_rows, seed),
        "linear": linear,
        "boosted_linear": BoostedLinear(linear, correction),
    }
    return [
        (_free(name, table.names), make_pipeline(TableEncoder(numbers, categories), model))
        for name, model in models.items()
    ]


def _trees(is_category: Mask, n_rows: int, seed: int) -> Any:
    # Small tables get fewer and smaller trees, at about the same total learning rate.
    n_trees = int(np.clip(n_rows, 40, 300))
    trees = HistGradientBoostingRegressor(
        learning_rate=min(max(0.07, 10 / n_trees), 0.2),
        max_iter=n_trees,
        max_leaf_nodes=int(np.clip(n_rows // 450, 8, 31)),
        min_samples_leaf=int(np.clip(n_rows // 500, 5, 20)),
        max_features=0.4,
        early_stopping=False,
        categorical_features=is_category,
        random_state=seed,
    )
    # Boosting's thresholds are absolute, so it would not split at all on a tiny target.
    return TransformedTargetRegressor(trees, transformer=StandardScaler(), check_inverse=False)


def _linear(is_category: Mask, n_rows: int, seed: int) -> Any:
    # Normal scores stand in for the logarithms of skewed columns, whatever their units.
    scores = QuantileTransformer(
        n_quantiles=int(np.clip(n_rows // 10, 1, 100)),
        output_distribution="normal",
        random_state=seed,
    )
    # Neither one wild value nor a step beyond the training range may carry a prediction away.
    clipped = FunctionTransformer(np.clip, kw_args={"a_min": -4, "a_max": 4})
    numbers = make_pipeline(
        SimpleImputer(), MinMaxScaler(clip=True), StandardScaler(), make_union(clipped, scores)
    )
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=32, sparse_output=False)
    features = make_column_transformer((numbers, ~is_category), (levels, is_category))
    return make_pipeline(features, RidgeCV(np.logspace(-2, 6, 9)))


def _free(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_model"
    return name
