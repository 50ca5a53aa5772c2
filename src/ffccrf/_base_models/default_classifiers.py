"""The classifier's base models for ``estimators=None``, which take whatever a table holds."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from ffccrf._base_models.defaults.linear import LinearFeatures
from ffccrf._base_models.encoder import encoded_columns, table_encoder
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column, Floats, Indices, Mask
from ffccrf._table.table import Table

# Boosting grows a tree for each class at each round. On fewer rows a class than this, it takes
# most of the time and adds nothing to the forest.
_BOOSTED_ROWS_A_CLASS = 50
# In a table of more numbers than this, a forest seldom draws the position. A second one then
# sees the position beside so many principal components.
_WIDE, _COMPONENTS = 20, 10
# These bound a forest's time and its size, which would both grow faster than the rows.
_TREE_ROWS, _TREE_LEAVES = 20_000, 1_024


class ScaledFeatures(Stored, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):
    """Bounded features without gaps. Principal components replace the `reduced` columns."""

    def __init__(self, is_category: Mask, reduced: Mask | None = None) -> None:
        self.is_category = is_category
        self.reduced = reduced

    def fit(self, X: Floats, y: object = None) -> Self:
        self.features_ = LinearFeatures.of(X, self.is_category)
        if self.reduced is not None:
            bands = self.features_.transform(X)[:, self.reduced[self.features_.sources]]
            found = PCA(min(_COMPONENTS, len(X)), random_state=0)
            self.axes_ = found.fit(bands).components_.T
        return self

    def transform(self, X: Floats) -> Floats:
        features = self.features_.transform(X)
        if self.reduced is None:
            return features
        is_band = self.reduced[self.features_.sources]
        return np.column_stack([features[:, is_band] @ self.axes_, features[:, ~is_band]])


def default_classifiers(
    table: Table,
    y: Indices,
    group_position: int | None,
    positions: Collection[Column],
    seed: int,
    sees_position: bool = True,
) -> list[tuple[str, Any]]:
    """Return a logistic regression and some trees, for the labels `y`, which are −1 where none."""
    encoder, is_category = table_encoder(table, group_position)
    # No deviation widens here to make up for a new category's being taken for a gap.
    encoder.set_params(unseen_as_gap=False)
    is_position = np.array(
        [c in positions for c in encoded_columns(table, group_position)] or [False]
    )
    if not (sees_position or is_position.all()):
        encoder.numbers = [
            j for j, is_place in zip(encoder.numbers, is_position, strict=False) if not is_place
        ]
        is_category, is_position = is_category[~is_position], is_position[~is_position]
    n_rows, n_classes = int(np.count_nonzero(y >= 0)), int(y.max()) + 1
    linear = LogisticRegression(C=0.5, tol=1e-3, max_iter=1000)
    models = {
        "linear": [ScaledFeatures(is_category), linear],
        "forest": [ScaledFeatures(is_category), _forest(n_rows, n_classes, "sqrt", seed)],
    }
    if n_rows >= _BOOSTED_ROWS_A_CLASS * n_classes:
        models["trees"] = [_boosted(is_category, n_rows, n_classes, seed)]
    is_band = ~is_category & ~is_position
    if is_band.sum() > _WIDE and n_rows > 4 * _COMPONENTS:
        reduced = ScaledFeatures(is_category, is_band)
        models["component_forest"] = [reduced, _forest(n_rows, n_classes, 0.5, seed)]
    return [(name, make_pipeline(clone(encoder), *steps)) for name, steps in models.items()]


def _forest(n_rows: int, n_classes: int, max_features: Any, seed: int) -> Any:
    is_long = n_rows > 2 * _TREE_ROWS
    return ExtraTreesClassifier(
        int(np.clip(n_rows, 25, 100)),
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
