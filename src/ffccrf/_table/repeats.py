"""Rows that repeat each other, and so must not vouch for each other.

Rows that agree in X are copies of one row, or visits to one site, or else the table is discrete.
New rows will repeat those of a discrete table as well, so there the repeats are fair evidence.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ffccrf._support.types import Indices
from ffccrf._table.table import Table

# Copies count from this share of the rows. Visits count once they are the rule: beside many
# lone rows they are ties, as of rounded coordinates, and new rows will tie at the same rate.
_LEAST_COPIES, _LEAST_REVISITED = 0.01, 2 / 3
# A table has a row number, a key and a time stamp at most. More such columns are measurements.
_MAX_IDS = 3
# A column with fewer distinct values is a factor, and fewer sites make no folds worth having.
# Copies leave no error to learn from at all, so even a few distinct rows make better folds.
_MANY, _FEW = 10, 5
# Sites are scattered if their columns' resolution leaves room for this many times as many.
_ROOM = 10
# Repeats are copies if this share of them has the same label too.
_AGREEMENT = 0.9
# With fewer distinct rows, a table of factors whose label they fix is a look-up table.
_MANY_COMBINATIONS = 100


class Repeats(NamedTuple):
    """Each row's set, numbered from 0, and whether the sets' rows are copies rather than visits."""

    sets: Indices
    are_copies: bool

    @property
    def first_rows(self) -> Indices:
        return np.sort(np.unique(self.sets, return_index=True)[1])


def find_repeats(table: Table, y: NDArray[Any]) -> Repeats | None:
    """Return the sets of rows that agree in X but for its ids, unless X is discrete."""
    n_rows = table.n_rows
    keys, ids, compared = np.zeros(n_rows, np.uint64), [], []
    for position in table.features():
        if table.kind(position) == "nested":
            return None  # only the user's own model can tell these rows apart
        bits = _bits(table, position)
        if _n_distinct(bits) == n_rows:
            ids.append(position)
        else:
            keys = _mixed(keys + bits)
            compared.append(position)
        if len(ids) > _MAX_IDS or _n_distinct(keys) > (1 - _LEAST_COPIES) * n_rows:
            return None
    _, first, sets, sizes = np.unique(keys, True, True, True)
    n_sites = len(first)
    n_copies = n_rows - _n_distinct(_mixed(keys) + _float_bits(y))
    agree = n_copies >= _AGREEMENT * (n_rows - n_sites)
    if n_sites < _MANY:
        # The factors of a small look-up table repeat their levels, and measurements do not.
        own = [_n_distinct(_bits(table, j)) == n_sites for j in compared if table.kind(j) != "text"]
        are_few_rows = _FEW <= n_sites == _n_distinct(y) and sum(own) >= 2
        return Repeats(sets, True) if agree and are_few_rows else None
    # Labels that differ from site to site do not agree by chance.
    if agree and _n_distinct(y) >= max(_MANY, n_sites / 2):
        return Repeats(sets, True)
    if not all(_is_key(table, position) for position in ids):
        return None
    room = np.array([_room(table, position, first) for position in compared])
    is_scattered = room[:, 0].sum() > np.log(_ROOM * n_sites)
    is_sparse = n_sites >= _MANY_COMBINATIONS and room[:, 1].sum() > np.log(_ROOM * n_sites)
    if is_scattered and not agree and (sizes[sets] > 1).mean() >= _LEAST_REVISITED:
        return Repeats(sets, False)
    if n_copies >= _LEAST_COPIES * n_rows and (is_scattered or (agree and is_sparse)):
        return Repeats(sets, True)
    return None


def _room(table: Table, position: int, rows: Indices) -> tuple[float, float]:
    """Return the logarithms of how many values a measurement could take, and of how many it has."""
    if table.kind(position) == "text":
        return 0.0, np.log(len(table.factorize(position)[1]))
    values = table.numbers(position, "The folds")[rows].astype(np.float64)
    levels = np.unique(values[np.isfinite(values)])
    if len(levels) < _MANY:
        return 0.0, np.log(max(len(levels), 1))
    # The middle half, as the long tail of a count has room that nothing will fill.
    low, high = np.quantile(levels, [0.25, 0.75])
    return np.log(2 * (high - low)) - np.log(np.diff(levels).min()), np.log(len(levels))


def _is_key(table: Table, position: int) -> bool:
    """Whether a column that differs in every row is text or whole numbers, not a measurement."""
    if table.kind(position) != "number":
        return table.kind(position) == "text"
    values = table.numbers(position, "The folds")
    return bool((values == np.round(values)).all())


def _bits(table: Table, position: int) -> NDArray[np.uint64]:
    """Return integers that are equal where the cells are."""
    if table.kind(position) != "text":
        values = table.numbers(position, "The folds")
        if not (np.abs(values) >= 2.0**53).any():  # beyond, floats merge integers
            return _float_bits(values)
    return _mixed(table.factorize(position)[0].astype(np.uint64))


def _float_bits(values: NDArray[Any]) -> NDArray[np.uint64]:
    # One spelling each of zero and of NaN.
    floats = np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0)
    return _mixed(floats.view(np.uint64))


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scramble integers one to one (SplitMix64), so that sums of them collide only by accident."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _n_distinct(values: NDArray[Any]) -> int:
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
