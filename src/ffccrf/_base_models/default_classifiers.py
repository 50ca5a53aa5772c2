"""The classifier's base models for ``estimators=None``, which take whatever a table holds."""

from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from ffccrf._base_models.encoder import encoded_columns, table_encoder
from ffccrf._support.types import Column, Indices, Mask
from ffccrf._table.table import Table

# Boosting grows a tree for each class at each round. On fewer rows a class than this, it takes
# most of the time and adds nothing to the forest.
_BOOSTED_ROWS_A_CLASS = 50
# In a table of more numbers than this, a forest seldom draws the position. A second one then
# sees the position beside so many principal components.
_WIDE, _COMPONENTS = 20, 10
# These bound a forest's time and its size, which would both grow faster than the rows.
_TREE_ROWS, _TREE_LEAVES = 20_000, 1_024


def default_classifiers(
    table: Table, y: Indices, group_position: int | None, positions: Collection[Column], seed: int
) -> list[tuple[str, Any]]:
    """Return a logistic regression and some trees, for the labels `y`, which are −1 where none."""
    encoder, is_category = table_encoder(table, group_position)
    n_rows, n_classes = int(np.count_nonzero(y >= 0)), int(y.max()) + 1
    linear = LogisticRegression(tol=1e-3, max_iter=1000)
    models = {
        "linear": [_scaled(is_category), linear],
        "forest": [_scaled(is_category), _forest(n_rows, n_classes, "sqrt", seed)],
    }
    if n_rows >= _BOOSTED_ROWS_A_CLASS * n_classes:
        models["trees"] = [_boosted(is_category, n_rows, n_classes, seed)]
    is_position = np.array([c in positions for c in encoded_columns(table, group_position)] or [0])
    is_band = ~is_category & (is_position == 0)
    if is_band.sum() > _WIDE and n_rows > 4 * _COMPONENTS:
        reduced = make_column_transformer(
            (make_pipeline(_numbers(), PCA(_COMPONENTS, random_state=seed)), is_band),
            (_scaled(is_category[~is_band]), ~is_band),
        )
        models["component_forest"] = [reduced, _forest(n_rows, n_classes, 0.5, seed)]
    return [(name, make_pipeline(clone(encoder), *steps)) for name, steps in models.items()]


def _numbers() -> Any:
    # Neither one wild value nor a step beyond the training range may carry a prediction away.
    return make_pipeline(SimpleImputer(), MinMaxScaler(clip=True), StandardScaler())


def _scaled(is_category: Mask) -> Any:
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=32, sparse_output=False)
    return make_column_transformer((_numbers(), ~is_category), (levels, is_category))


def _forest(n_rows: int, n_classes: int, max_features: Any, seed: int) -> Any:
    is_long = n_rows > 2 * _TREE_ROWS
    return ExtraTreesClassifier(
        100,
        max_features=max_features,
        # A class of a few rows needs leaves of its own.
        min_samples_leaf=3 if n_rows >= _BOOSTED_ROWS_A_CLASS * n_classes else 1,
        max_leaf_nodes=_TREE_LEAVES if n_rows > 4 * _TREE_LEAVES else None,
        bootstrap=is_long,
        max_samples=_TREE_ROWS / n_rows if is_long else None,
        random_state=seed,
    )


def _boosted(is_category: Mask, n_rows: int, n_classes: int, seed: int) -> Any:
    return HistGradientBoostingClassifier(
        max_iter=int(np.clip(n_rows // (4 * n_classes), 40, 200)),
        max_leaf_nodes=int(np.clip(n_rows // 300, 8, 31)),
        min_samples_leaf=int(np.clip(n_rows // 100, 5, 20)),
        l2_regularization=3.0,
        max_features=0.5,
        early_stopping=False,
        categorical_features=is_category,
        random_state=seed,
    )
