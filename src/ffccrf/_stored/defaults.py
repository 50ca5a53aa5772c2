"""The classes of the default base models that only older pickles name."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats


class BoostedLinear(Stored, RegressorMixin, BaseEstimator):
    """Format 1's linear model, and trees on what it leaves, which also see its prediction."""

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


class PlainTrees(Stored):
    """Format 2 wrapped the trees in this. It turns into its one field as it is read."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        (inner,) = state.values()
        vars(self).update(vars(inner))
        self.__class__ = type(inner)


class PlainLinear(PlainTrees):
    """The same, for the ridge."""
