"""Which rows make up which cell, and what is known of each cell."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ffccrf._support.types import Floats, Indices
from ffccrf._table.columns import factorize_objects, parse_array, unmasked
from ffccrf._table.table import Table
from ffccrf._table.targets import aligned


@dataclass(frozen=True)
class Cells:
    """Each row's cell and its share of that cell's mean, and each cell's mean or NaN."""

    codes: Indices
    shares: Floats
    means: Floats

    @cached_property
    def known(self) -> Indices:
        return np.flatnonzero(~np.isnan(self.means))

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes)

    @cached_property
    def averages(self) -> csr_array:
        """The matrix A, which takes the rows' values to the means of the known cells."""
        rows = np.arange(len(self.codes), dtype=np.int32)
        return csr_array((self.shares, (self.codes.astype(np.int32), rows)))[self.known]

    def centres(self, columns: Floats) -> Floats:
        """Return every cell's plain mean of (n, d) columns, skipping gaps; NaN if all are gaps."""
        present = ~np.isnan(columns)
        members = csr_array((np.ones(len(columns)), (self.codes, np.arange(len(columns)))))
        with np.errstate(invalid="ignore"):
            return (members @ np.where(present, columns, 0)) / (members @ present)

    def within(self, values: Floats) -> Floats:
        """Return each row's departure from its cell's centre, for a vector or (n, d) columns."""
        centres = self.centres(values.reshape(len(values), -1))
        return values - centres[self.codes].reshape(values.shape)

    def to_rows(self, of_known: Floats, elsewhere: float = 0.0) -> Floats:
        """Give each row its known cell's value."""
        values = np.full(len(self.means), elsewhere, np.float64)
        values[self.known] = of_known
        return values[self.codes]

    def shortfall(self, values: Floats) -> Floats:
        """Return what the mean of each known cell's rows lacks."""
        return self.means[self.known] - self.averages @ values

    def reordered(self, keys: list[Floats]) -> tuple["Cells", Indices]:
        """Sort rows and cells in a way that does not depend on their given order or their ids."""
        order = np.lexsort([self.shares, self.means[self.codes], *keys[::-1]])
        first = np.unique(self.codes[order], return_index=True)[1]
        by_first = np.argsort(first)
        codes = np.argsort(by_first)[self.codes]
        order = order[np.argsort(codes[order], kind="stable")]
        return Cells(codes[order], self.shares[order], self.means[by_first]), order


def read_cells(
    table: Table, cells: Any, values: Any, weights: Any, is_sum: bool
) -> tuple[Cells, Floats]:
    """Return the cells, and each row's weight. Sums become means of an amount per weight."""
    codes, ids = _read_ids(table, cells)
    given = _values_by_cell(values, ids)
    weights = np.ones(table.n_rows) if weights is None else _read_weights(table, weights)
    totals = np.bincount(codes, weights)
    is_empty = totals == 0
    if len(stuck := np.flatnonzero(is_empty & ~np.isnan(given) & ~(is_sum & (given == 0)))):
        raise ValueError(
            f"Cell {ids[stuck[0]]!r} has a value, but the weights of all its rows are 0. Give one "
            "of them a positive weight, or make the cell's value NaN."
        )
    totals[is_empty] = np.nan
    means = given / totals if is_sum else given
    if np.isnan(means).all():
        raise ValueError("No cell that has rows has a value. Give values for at least one.")
    return Cells(codes, np.nan_to_num(weights / totals[codes]), means), weights


def _per_row(table: Table, values: Any, name: str, what: str) -> Any:
    column = np.asarray(aligned(values, table, name))
    if column.shape not in ((table.n_rows,), (table.n_rows, 1)):
        raise ValueError(
            f"{name} has shape {column.shape}, but X has {table.n_rows} rows. Pass {what} for "
            "each row of X."
        )
    return column.ravel()


def _read_ids(table: Table, cells: Any) -> tuple[Indices, list[Hashable]]:
    column = _per_row(table, cells, "cells", "the id of its cell")
    if column.dtype.kind in "OUS":  # so that "01" stays text, and apart from "1"
        codes, ids = factorize_objects(column.tolist())
    else:
        distinct, codes = np.unique(column, return_inverse=True)
        ids = list(distinct) if column.dtype.kind in "mM" else distinct.tolist()
        codes[column != column] = -1
    if codes.min() < 0:
        raise ValueError(
            "cells has missing ids. Drop those rows, or give them an id of their own whose value "
            "is NaN: they are then filled from the other cells."
        )
    return codes, ids


def _values_by_cell(values: Any, ids: list[Hashable]) -> Floats:
    if np.ndim(values) > 1 or not (hasattr(values, "items") or np.ndim(values)):
        raise ValueError(
            f"values has shape {np.shape(values)}. Pass one number for each cell: a dict or a "
            "Series by id, or a flat array that the ids index, such as values.ravel()."
        )
    if hasattr(values, "to_series") and hasattr(values, "coords"):
        values = values.to_series()  # xarray, whose coordinate holds the ids
    if hasattr(values, "items"):
        by_id = dict(values.items())
        if len(by_id) < len(values):
            raise ValueError(
                "values names a cell more than once. Give one value for each, as with "
                "values.groupby(level=0).first()."
            )
    else:
        by_id = dict(enumerate(np.asarray(unmasked(values)).tolist()))
    if unnamed := [cell for cell in ids if cell not in by_id]:
        raise ValueError(
            f"values does not name {len(unnamed)} of the cells, such as {unnamed[0]!r}; it names "
            f"{list(islice(by_id, 3))} and so on. Pass a dict or a Series by id, with ids of the "
            "same type, and NaN for a cell whose value is unknown."
        )
    numbers = _numbers(np.fromiter((by_id[cell] for cell in ids), object), "values")
    if len(infinite := np.flatnonzero(np.isinf(numbers))):
        raise ValueError(
            f"values is infinite for cell {ids[infinite[0]]!r}. Mark an unknown value with NaN."
        )
    return numbers


def _read_weights(table: Table, weights: Any) -> Floats:
    numbers = _numbers(_per_row(table, weights, "weights", "an area or a population"), "weights")
    if not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise ValueError(
            "weights has a value that is negative, missing or infinite. Give each row's area or "
            "population, with 0 for a row that does not count."
        )
    return numbers


def _numbers(column: Any, name: str) -> Floats:
    parsed = parse_array(column)
    if parsed.kind != "number" or parsed.values is None:
        raise ValueError(f"{name} must hold numbers. Convert it, as with pandas.to_numeric.")
    return parsed.values.astype(np.float64)
