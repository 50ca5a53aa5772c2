"""The one way in which a long table is thinned, and its folds with it."""

import numpy as np

from ffccrf._support.types import Fold, Indices


def sample_rows(n_rows: int, count: int, seed: int = 0, groups: Indices | None = None) -> Indices:
    """Pick at most `count` rows at random, in order. Whole `groups` keep their density."""
    if n_rows <= count:
        return np.arange(n_rows)
    rng = np.random.default_rng(seed)
    if groups is None:
        return np.sort(rng.choice(n_rows, count, replace=False))
    order, turn = rng.permutation(n_rows), rng.permutation(groups.max() + 1)
    return np.sort(order[np.argsort(turn[groups[order]], kind="stable")][:count])


def folds_within(folds: list[Fold], rows: Indices | slice, n_rows: int) -> list[Fold]:
    """Return what the folds are to a table of only these rows."""
    if isinstance(rows, slice) and rows == slice(None):
        return folds
    place = np.full(n_rows, -1)
    place[rows] = np.arange(len(place[rows]))
    placed = ((place[train], place[test]) for train, test in folds)
    return [(train[train >= 0], test[test >= 0]) for train, test in placed if test.max() >= 0]
