"""The one set of folds that serves the base models, the objective and the calibration."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
    StratifiedShuffleSplit,
    check_cv,
)

from ffccrf._support.masks import refuse_masked
from ffccrf._support.types import Fold, Indices
from ffccrf._table.table import Table

_ALWAYS_SHUFFLED = (
    *(LeaveOneOut, RepeatedKFold, RepeatedStratifiedKFold),
    *(ShuffleSplit, StratifiedShuffleSplit),
)


def make_folds(
    cv: Any,
    table: Table,
    y: NDArray[Any],
    group_position: int | None,
    groups: Indices | None,
    seed: int,
    sets: Indices | None = None,
    *,
    fold_groups: NDArray[Any] | None = None,
    stratify: bool = False,
) -> list[Fold]:
    """Split the rows.

    An integer `cv` means shuffled folds, which keep together the `sets` or, if there are none and
    enough `groups`, those. A splitter is handed the `fold_groups`, or else the group column.
    """
    try:
        if isinstance(cv, Integral):
            if sets is None and groups is not None and groups.max() + 1 >= cv:
                sets = groups
            splits = _shuffled(int(cv), y, sets, seed, stratify)
        else:
            column = None if group_position is None else table.raw(group_position)
            splits = _by_splitter(check_cv(cv), table, y, fold_groups, column)
        # Indexing turns masks into positions, and refuses rows that do not exist.
        rows = np.arange(table.n_rows)
        folds = [(rows[train], rows[test]) for train, test in splits]
        for split in splits:
            refuse_masked(split, "A fold", "Leave those rows out.")
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"cv cannot split these {table.n_rows} rows: {error} Use fewer folds or more rows and "
            "groups; a splitter by group needs group_column, or groups in fit."
        ) from error
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise ValueError("cv gave no fold, or an empty one. Each needs training and test rows.")
    if any(np.isin(test, train, kind="table").any() for train, test in folds):
        raise ValueError("cv gave a fold that trains on its own test rows. Keep them apart.")
    return folds


def shuffles_rows(splitter: Any) -> bool:
    """Whether a splitter is known to hold rows out at random, each on its own."""
    if type(splitter) in (KFold, StratifiedKFold):
        return bool(splitter.shuffle)
    return type(splitter) in _ALWAYS_SHUFFLED


def keep_together(folds: list[Fold], sets: Indices) -> bool:
    """Whether no fold trains on one row of a set and holds out another."""
    return not any(np.isin(sets[test], sets[train], kind="table").any() for train, test in folds)


def _shuffled(
    n_folds: int, y: NDArray[Any], sets: Indices | None, seed: int, stratify: bool
) -> list[Fold]:
    if sets is not None:
        n_folds = min(n_folds, int(sets.max()) + 1)
    if stratify:
        return _dealt(n_folds, y, np.arange(len(y)) if sets is None else sets, seed)
    splitter = KFold if sets is None else GroupKFold
    return list(splitter(n_folds, shuffle=True, random_state=seed).split(y, groups=sets))


def _dealt(n_folds: int, classes: NDArray[Any], sets: Indices, seed: int) -> list[Fold]:
    """Deal the sets out like cards, class after class; a set counts as its rarest class.

    scikit-learn's stratified splitters warn of, or refuse, a class with fewer rows than folds.
    """
    n_sets = sets.max() + 1
    if n_sets < n_folds:
        raise ValueError(f"n_samples={n_sets} is less than the {n_folds} folds.")
    values, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    # The rows without a label, of class −1, are dealt last.
    rarity = np.argsort(np.lexsort((counts, values == -1)))
    strata = np.full(n_sets, len(values))
    np.minimum.at(strata, sets, rarity[codes])
    order = np.lexsort((np.random.default_rng(seed).permutation(n_sets), strata))
    turns = (np.argsort(order) % n_folds)[sets]
    return [(np.flatnonzero(turns != k), np.flatnonzero(turns == k)) for k in range(n_folds)]


def _by_splitter(
    splitter: Any, table: Table, y: NDArray[Any], fold_groups: Any, group_column: Any
) -> list[Fold]:
    with warnings.catch_warnings():
        # The user chose the splitter, not that it be handed the groups.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        if fold_groups is not None:
            try:
                return list(splitter.split(table.native(), y, fold_groups))
            except ValueError:
                # Metadata routing also brings groups that were meant for an outer splitter.
                if group_column is None:
                    raise
        return list(splitter.split(table.native(), y, group_column))
