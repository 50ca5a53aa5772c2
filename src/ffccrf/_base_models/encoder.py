"""The first step of each default model, which takes whatever a table holds."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats
from ffccrf._table.table import Table

# Rarer categories count as gaps. This is the most that the trees take.
_MAX_CATEGORIES = 255


class TableEncoder(Stored, TransformerMixin, BaseEstimator):
    """Turn a table into floats: numbers and seconds, then codes of categories, with NaN for gaps.

    Parameters
    ----------
    numbers, categories : list of int
        The positions of the columns to keep.
    """

    def __init__(self, numbers: list[int], categories: list[int]) -> None:
        self.numbers = numbers
        self.categories = categories

    def fit(self, X: Any, y: object = None) -> Self:
        table = Table(X)
        self.codes_ = []
        for position in self.categories:
            codes, levels = table.factorize(position)
            counts = np.bincount(codes[codes >= 0])
            common = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
            self.codes_.append({levels[level]: code for code, level in enumerate(common)})
        # Not every model takes a column that is all gaps, as one fold's may be.
        self.empty_ = np.isnan(self._encode(table)).all(axis=0)
        return self

    def transform(self, X: Any) -> Floats:
        encoded = self._encode(Table(X))
        encoded[:, self.empty_] = 0.0
        return encoded

    def _encode(self, table: Table) -> Floats:
        columns = [table.finite_numbers(j, "The default base model") for j in self.numbers]
        for position, known in zip(self.categories, self.codes_, strict=True):
            codes, levels = table.factorize(position)
            recoded = [known.get(level, np.nan) for level in levels]
            columns.append(np.array([*recoded, np.nan])[codes])
        return np.column_stack(columns or [np.zeros(table.n_rows)])
