"""A default model as the user sees it in ``estimators_``: a regressor on the raw table."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ffccrf._base_models.defaults.examples import Examples
from ffccrf._base_models.defaults.parts import Part, TrendKriging
from ffccrf._base_models.defaults.reader import TableReader
from ffccrf._base_models.defaults.slopes import NO_SLOPES, Slopes
from ffccrf._base_models.defaults.together import Fitter
from ffccrf._base_models.kriged import KrigedRows
from ffccrf._base_models.kriging.report import describe_kriging
from ffccrf._base_models.rows import FoldPlan
from ffccrf._position.neighbours import PositionAxes
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column, Floats, Mask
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
    # The name of each encoded column, for ``summary``.
    names: tuple[Column, ...] = field(default=(), repr=False)

    def fitter(
        self, X: Any, y: Floats, plan: FoldPlan, groups: Any = None, y_std: Floats | None = None
    ) -> Fitter:
        reader, rows = TableReader.fit(self.encoder, self.is_category, X)
        reader = reader.along(self.axes)
        rows = reader.placed(rows, groups)._replace(y=y, noise=None if y_std is None else y_std**2)
        return Fitter(reader, rows, plan, self.seed).weighed()


class DefaultModel(Stored, RegressorMixin, BaseEstimator):
    """One of the default base models. It takes X without the group column.

    Parameters
    ----------
    kind : {"trees", "linear", "boosted_linear", "kriging"}
        Which one.
    recipe : DefaultRecipe
        How to read the table.
    """

    # Models of format 2 stop at the ends of the training range.
    slopes_: tuple = tuple(NO_SLOPES)

    def __init__(self, kind: str, recipe: DefaultRecipe) -> None:
        self.kind = kind
        self.recipe = recipe

    def fit(self, X: Any, y: Any) -> Self:
        """Fit this model alone. The regressor fits them together, which shares most of the work."""
        labels = read_target(y, Table(X), "y")
        return self.fitted_by(self.recipe.fitter(X, labels, FoldPlan([], shuffled=True)))

    def fitted_by(self, fitter: Fitter, has_graphs: bool = False) -> Self:
        self.reader_, self.part_ = fitter.reader, fitter.part(self.kind)
        slopes = fitter.slopes
        # Kriging carries the straight effects on itself, as its drift.
        self.slopes_ = tuple(slopes.where(~slopes.is_straight) if self.is_kriging else slopes)
        self.has_graphs_ = has_graphs
        return self

    def predict(self, X: Any) -> Floats:
        """Predict each row. If graphs were kept apart, it is in none, and has no labels nearby."""
        check_is_fitted(self)
        groups = np.full(Table(X).n_rows, -1) if self.has_graphs_ else None
        return self.mean(self.reader_.read(X, groups))

    @property
    def is_kriging(self) -> bool:
        return self.kind == "kriging"

    def mean(self, rows: Examples) -> Floats:
        part: Part = self.part_
        if isinstance(part, TrendKriging):
            return self.kriged(rows).predict(with_variance=False).values
        return part.predict(rows) + Slopes(*self.slopes_).beyond(rows.encoded)

    def kriged(self, rows: Examples) -> KrigedRows:
        assert isinstance(self.part_, TrendKriging)
        return self.part_.at(rows, Slopes(*self.slopes_).beyond(rows.encoded))

    def _describe(self) -> str:
        axes = self.recipe.axes
        positions = axes.positions if axes else None
        where = ", ".join(map(str, positions.columns)) if positions else ""
        if axes and positions and isinstance(part := getattr(self, "part_", None), TrendKriging):
            covariance = part.kriging.covariance
            in_units = replace(covariance, transform=covariance.transform / axes.units[:, None])
            # A recipe of format 2 has no names, but may be fitted again and then find slopes.
            names = self.recipe.names
            drift = [names[j] for j in Slopes(*part.drift).columns] if names else []
            learned = describe_kriging(replace(part.kriging, covariance=in_units), positions, drift)
            return f"kriging in {where}: {learned}"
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
