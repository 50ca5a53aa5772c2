"""A default model that only pickles of format 1 hold, and clones of their ``estimators_``."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats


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
