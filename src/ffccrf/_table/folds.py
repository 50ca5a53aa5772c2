"""The one set of folds that serves the base models, the objective and the calibration."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from ffccrf._support.types import Fold, Indices
from ffccrf._table.table import Table


def make_folds(
    cv: Any,
    table: Table,
    y: NDArray[Any],
    group_position: int | None,
    groups: Indices | None,
    seed: int,
    copies: Indices | None = None,
    *,
    stratify: bool = False,
) -> list[Fold]:
    """Split the rows. An integer `cv` means shuffled folds, by group if there are enough."""
    labels = None
    if isinstance(cv, Integral):
        by_group = groups is not None and groups.max() + 1 >= cv
        # A row must not be held out while its copy is trained on.
        labels = groups if by_group else copies
        plain, grouped = (
            (StratifiedKFold, StratifiedGroupKFold) if stratify else (KFold, GroupKFold)
        )
        splitter_class = plain if labels is None else grouped
    elif group_position is not None:
        labels = table.raw(group_position)
    try:
        if isinstance(cv, Integral):
            cv = splitter_class(cv, shuffle=True, random_state=seed)
        with warnings.catch_warnings():
            # The user chose the splitter, not that it be handed the groups.
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            splits = list(check_cv(cv).split(table.native(), y, labels))
        # Indexing turns masks into positions, and refuses rows that do not exist.
        rows = np.arange(table.n_rows)
        folds = [(rows[train], rows[test]) for train, test in splits]
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"cv cannot split these {table.n_rows} rows: {error} Use fewer folds or more rows and "
            "groups; a splitter by group needs group_column."
        ) from error
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise ValueError("cv gave no fold, or an empty one. Each needs training and test rows.")
    if any(np.isin(test, train, kind="table").any() for train, test in folds):
        raise ValueError("cv gave a fold that trains on its own test rows. Keep them apart.")
    return folds
