"""Rows that repeat each other, and so must not vouch for each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ffccrf._support.types import Indices
from ffccrf._table.table import Table


def first_copies(table: Table, y: NDArray[Any]) -> Indices | None:
    """Return for each row the first that equals it in X and y, or None if hardly any repeat."""
    codes = np.unique(y, return_inverse=True)[1]
    for position in range(table.n_columns):
        if codes.max() + 1 > 0.99 * len(y):
            return None
        try:
            within, levels = table.factorize(position)
        except TypeError:
            return None  # cells such as lists, which only the user's own model can read
        codes = np.unique(codes * (len(levels) + 1) + within + 1, return_inverse=True)[1]
    # Few distinct rows mean discrete data, whose repeats are observations of their own.
    if not max(100, 0.05 * len(y)) <= codes.max() + 1 <= 0.99 * len(y):
        return None
    return np.unique(codes, return_index=True)[1][codes]
