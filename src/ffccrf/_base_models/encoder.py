"""The first step of each default model, which takes whatever a table holds."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column, Floats, Mask
from ffccrf._table.table import Table
from ffccrf._table.text import MAX_CATEGORIES

_USER = "The default base model"


class TableEncoder(Stored, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):
    """Turn a table into floats: numbers and seconds with NaN for gaps, then codes of categories.

    A gap is a category like any other. NaN stands for one that has no code.

    Parameters
    ----------
    numbers, categories : list of int
        The positions of the columns to keep.
    unseen_as_gap : bool, default=True
        Whether a category that was rare or absent in ``fit`` gets the gaps' code, or none.
    """

    unseen_as_gap = True  # for format 1

    def __init__(
        self, numbers: list[int], categories: list[int], unseen_as_gap: bool = True
    ) -> None:
        self.numbers = numbers
        self.categories = categories
        self.unseen_as_gap = unseen_as_gap

    def fit(self, X: Any, y: object = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: object = None) -> Floats:
        table = Table(X)
        self.codes_ = []
        for position in self.categories:
            codes, found = table.factorize(position, _USER)
            levels = [*found, None]
            counts = np.bincount(codes % len(levels))
            common = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
            self.codes_.append({levels[level]: code for code, level in enumerate(common)})
        encoded = self._encode(table)
        # Not every model takes a column that is all gaps, as one fold's may be.
        self.empty_ = np.isnan(encoded).all(axis=0)
        encoded[:, self.empty_] = 0.0
        return encoded

    def transform(self, X: Any) -> Floats:
        encoded = self._encode(Table(X))
        encoded[:, self.empty_] = 0.0
        return encoded

    def _encode(self, table: Table) -> Floats:
        if not self.numbers and not self.categories:
            return np.zeros((table.n_rows, 1))
        numbers, columns = table.matrix(self.numbers, _USER), []
        for position, known in zip(self.categories, self.codes_, strict=True):
            codes, levels = table.factorize(position, _USER)
            unseen = known.get(None, np.nan) if self.unseen_as_gap else np.nan
            columns.append(np.array([known.get(v, unseen) for v in (*levels, None)], float)[codes])
        return np.column_stack([numbers, *columns]) if columns else numbers


def table_encoder(table: Table, group_position: int | None) -> tuple[TableEncoder, Mask]:
    """Return an encoder for X less its group column, and which of its outputs are categories."""
    numbers, categories = _kept(table, group_position)
    is_category = np.array([False] * len(numbers) + [True] * len(categories) or [False])
    # Without the group column, later ones move up, and a geometry there takes its x and y along.
    gone = [] if group_position is None else [group_position, *table.axes_of(group_position)]
    numbers, categories = (
        [j - sum(j > k for k in gone) for j in kept] for kept in (numbers, categories)
    )
    return TableEncoder(numbers, categories), is_category


def encoded_columns(table: Table, group_position: int | None) -> list[Column]:
    """Return the column behind each output of the `table_encoder`."""
    return [table.name(j) for kept in _kept(table, group_position) for j in kept]


def _kept(table: Table, group_position: int | None) -> tuple[list[int], list[int]]:
    positions = table.features(without=group_position)
    if not positions:
        raise ValueError("X has only the group_column. Add features, or give estimators.")
    # Constant columns would only change which others the trees draw at random.
    varying = [j for j in positions if table.varies(j)]
    return (
        [j for j in varying if table.kind(j) != "text"],
        [j for j in varying if table.kind(j) == "text"],
    )
