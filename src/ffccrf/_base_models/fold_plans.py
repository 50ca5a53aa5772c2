"""From any splitter's folds to ones that give every row a held-out prediction."""

import numpy as np

from ffccrf._support.types import Floats, Fold, Indices


def covering(folds: list[Fold], n_rows: int) -> list[Fold]:
    """Add folds for the rows that none holds out, such as the start of a time series."""
    tested = np.zeros(n_rows, dtype=bool)
    for _, test in folds:
        tested[test] = True
    untested = np.flatnonzero(~tested)
    if not len(untested):
        return folds
    # No added fold holds out more than a fifth of all rows, or its model would be a poor stand-in.
    count = min(-(-5 * len(untested) // n_rows), len(untested))
    # An unbroken run comes from a splitter that keeps neighbours together, so it is cut in blocks.
    is_run = np.ptp(untested) + 1 == len(untested)
    added = (
        np.array_split(untested, count) if is_run else [untested[i::count] for i in range(count)]
    )
    return [*folds, *(_against_the_rest(test, n_rows) for test in added)]


def few_folds(folds: list[Fold], n_rows: int, most: int = 5) -> list[Fold]:
    """Return about `most` folds like these, which hold each row out exactly once."""
    if len(folds) > most:
        tests = [test for _, test in folds]
        is_partition = sum(map(len, tests)) == n_rows and all(
            len(train) + len(test) == n_rows for train, test in folds
        )
        if is_partition:
            folds = [_against_the_rest(np.concatenate(tests[i::most]), n_rows) for i in range(most)]
        else:
            folds = [folds[i] for i in np.linspace(0, len(folds) - 1, most).round().astype(int)]
    tested, once = np.zeros(n_rows, dtype=bool), []
    for train, test in covering(folds, n_rows):
        if len(fresh := np.unique(test[~tested[test]])):
            once.append((train, fresh))
            tested[fresh] = True
    return once


def in_row_order(held_out: list[Floats], folds: list[Fold]) -> Floats:
    """Gather the values of each fold's test rows. A row held out several times gets their mean."""
    values, tested = np.concatenate(held_out), np.concatenate([test for _, test in folds])
    counts = np.bincount(tested)
    sums = [np.bincount(tested, column) for column in values.reshape(len(tested), -1).T]
    return (np.array(sums) / counts).T.reshape(len(counts), *values.shape[1:])


def _against_the_rest(test: Indices, n_rows: int) -> Fold:
    return np.delete(np.arange(n_rows), test), test
