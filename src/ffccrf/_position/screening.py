"""A quick look at many sets of columns: do rows in one cell of their grid predict each other?"""

from itertools import combinations, pairwise

import numpy as np
from scipy.stats import rankdata

from ffccrf._support.types import Floats, Indices

Columns = tuple[int, ...]

# Fine cells for patterns with little noise, and coarse ones for faint patterns.
_ROWS_PER_CELL = (3, 30)
# The pairs that are looked at hold about this many rows in all, within these counts.
_PAIR_ROWS, _MIN_PAIRS, _MAX_PAIRS = 20_000_000, 600, 5_000


class Screen:
    """Ranks sets of columns by how much of the current errors their cells explain.

    Labels and errors are (n,), or (n, c) for several channels. Rows that share a code in `apart`,
    such as their fold, do not predict each other.
    """

    def __init__(
        self, columns: list[Floats], y: Floats, groups: Indices | None, apart: Indices | None = None
    ) -> None:
        self._y, self._apart = _channels(y), apart
        self._quantiles = [_quantiles(column) for column in columns]
        self._groups = np.unique(
            np.zeros(len(y)) if groups is None else groups, return_inverse=True
        )[1]
        self._group_size = len(y) / (self._groups.max() + 1)

    def singles_and_pairs(self, errors: Floats) -> list[Columns]:
        """Return every column, and every pair or, for a wide table, the likelier pairs."""
        n_columns = len(self._quantiles)
        singles: list[Columns] = [(j,) for j in range(n_columns)]
        budget = int(np.clip(_PAIR_ROWS // len(errors), _MIN_PAIRS, _MAX_PAIRS))
        width = int(np.sqrt(2 * budget))
        if n_columns <= width:
            return [*singles, *combinations(range(n_columns), 2)]
        # The base models take up what a coordinate shows alone, so y is asked as well as the
        # errors. And coordinates tend to stand side by side.
        by_error, by_label = self.ranked(singles, errors), self.ranked(singles, self._y.T)
        order = list(
            dict.fromkeys(j for two in zip(by_error, by_label, strict=True) for (j,) in two)
        )
        likely = set(order[:budget])
        adjacent = [pair for pair in pairwise(range(n_columns)) if likely.issuperset(pair)]
        pairs = dict.fromkeys([*combinations(sorted(order[:width]), 2), *adjacent])
        return [*by_error[:width], *pairs]

    def ranked(self, sets: list[Columns], errors: Floats) -> list[Columns]:
        limit = 3 * errors.std()
        errors = _channels(errors)
        clipped, predicted = np.clip(errors, -limit, limit), self._y - errors
        scores = [
            max(
                self._score(self._cells(columns, rows), clipped, predicted)
                for rows in _ROWS_PER_CELL
            )
            for columns in sets
        ]
        return [sets[index] for index in np.argsort(np.negative(scores), kind="stable")]

    def _cells(self, columns: Columns, rows_per_cell: int) -> Indices:
        n_bins = int(np.ceil((self._group_size / rows_per_cell) ** (1 / len(columns))))
        cells = self._groups
        for column in columns:
            cells = cells * (n_bins + 1) + (self._quantiles[column] * n_bins).astype(np.intp)
        return cells

    def _score(self, cells: Indices, errors: Floats, predicted: Floats) -> float:
        """Return the root of the squared error that the cell's other errors, or labels, remove."""
        own = None if self._apart is None else cells * (self._apart.max() + 1) + self._apart
        others = np.bincount(cells)[cells] - (1.0 if own is None else np.bincount(own)[own])
        shrinkage = 1 / (others + 2)
        from_errors = _others_in_cell(cells, own, errors)
        from_labels = _others_in_cell(cells, own, self._y) - others * predicted
        guesses = from_errors * shrinkage, from_labels * shrinkage
        return max(
            max(float(np.vdot(guess, errors)), 0) / float(np.linalg.norm(guess) or 1)
            for guess in guesses
        )


def _channels(values: Floats) -> Floats:
    return np.ascontiguousarray(values.reshape(len(values), -1).T)


def _others_in_cell(cells: Indices, own: Indices | None, channels: Floats) -> Floats:
    """Sum over each row's cell, but for the row itself or its `own` part of the cell."""
    return np.array(
        [
            np.bincount(cells, v)[cells] - (v if own is None else np.bincount(own, v)[own])
            for v in channels
        ]
    )


def _quantiles(column: Floats) -> Floats:
    """Return each value's place in [0, 1); gaps get 1, a bin of their own."""
    ranks = rankdata(column, method="min", nan_policy="omit")
    return np.nan_to_num((ranks - 1) / max(np.sum(~np.isnan(column)), 1), nan=1.0)
