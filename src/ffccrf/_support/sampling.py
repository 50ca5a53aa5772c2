"""The one way in which a long table is thinned."""

import numpy as np

from ffccrf._support.types import Indices


def sample_rows(n_rows: int, count: int, seed: int = 0, groups: Indices | None = None) -> Indices:
    """Pick at most `count` rows at random, in order. Whole `groups` keep their density."""
    if n_rows <= count:
        return np.arange(n_rows)
    rng = np.random.default_rng(seed)
    if groups is None:
        return np.sort(rng.choice(n_rows, count, replace=False))
    order, turn = rng.permutation(n_rows), rng.permutation(groups.max() + 1)
    return np.sort(order[np.argsort(turn[groups[order]], kind="stable")][:count])
