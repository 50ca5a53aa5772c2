"""A default model as the user sees it in ``estimators_``: a regressor on the raw table."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ffccrf._base_models.defaults.nearby import NearbyLabels
from ffccrf._base_models.defaults.parts import (
    CorrectedGuess,
    Part,
    PlainLinear,
    PlainTrees,
    TrendKriging,
)
from ffccrf._base_models.defaults.reader import TableReader
from ffccrf._position.neighbours import PositionAxes
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats, Mask
from ffccrf._table.table import Table
from ffccrf._table.targets import read_target

KINDS = ("trees", "linear", "boosted_linear", "kriging")


@dataclass(frozen=True, eq=False)
class DefaultRecipe(Stored):
    """What was decided about a table before any default model was fitted to it."""

    encoder: Any = field(repr=False)
    is_category: Mask = field(repr=False)
    axes: PositionAxes | None = field(repr=False)
    seed: int


class DefaultModel(Stored, RegressorMixin, BaseEstimator):
    """One of the default base models. It takes X without the group column.

    Parameters
    ----------
    kind : {"trees", "linear", "boosted_linear", "kriging"}
        Which one.
    recipe : DefaultRecipe
        How to read the table.
    """

    def __init__(self, kind: str, recipe: DefaultRecipe) -> None:
        self.kind = kind
        self.recipe = recipe

    def fit(self, X: Any, y: Any) -> Self:
        """Fit this model alone. The regressor fits them together, which shares most of the work."""
        recipe, seed = self.recipe, self.recipe.seed
        reader, rows = TableReader.fit(recipe.encoder, recipe.is_category, X)
        reader = reader.along(recipe.axes)
        rows = reader.placed(rows, None)._replace(y=read_target(y, Table(X), "y"))
        if self.kind == "trees":
            return self.holding(reader, PlainTrees.fit(rows, seed))
        if self.kind == "linear":
            return self.holding(reader, PlainLinear.fit(rows))
        if recipe.axes is None:
            linear = PlainLinear.fit(rows)
            return self.holding(
                reader, CorrectedGuess.fit(rows, linear, linear.columns(rows), seed)
            )
        nearby, columns = NearbyLabels.fit(rows, reader.in_trend, None)
        if self.kind == "boosted_linear":
            return self.holding(reader, CorrectedGuess.fit(rows, nearby, columns, seed))
        covariance = TrendKriging.learn(rows, nearby, recipe.axes, seed)
        return self.holding(reader, TrendKriging.fit(rows, nearby, covariance))

    def holding(self, reader: TableReader, part: Part, has_graphs: bool = False) -> Self:
        self.reader_, self.part_, self.has_graphs_ = reader, part, has_graphs
        return self

    def predict(self, X: Any) -> Floats:
        """Predict each row. If graphs were kept apart, it is in none, and has no labels nearby."""
        check_is_fitted(self)
        groups = np.full(Table(X).n_rows, -1) if self.has_graphs_ else None
        return self.part_.predict(self.reader_.read(X, groups))

    def _describe(self) -> str:
        axes = self.recipe.axes
        where = axes and axes.positions and ", ".join(map(str, axes.positions.columns))
        return {
            "trees": "boosted trees",
            "linear": "ridge regression",
            "boosted_linear": "boosted trees on a ridge"
            + (f" and the labels nearby in {where}" if where else ""),
            "kriging": f"kriging in {where}",
        }[self.kind]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
