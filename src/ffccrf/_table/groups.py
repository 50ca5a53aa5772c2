"""The column that keeps graphs apart."""

from collections.abc import Hashable, Iterable

import numpy as np

from ffccrf._support.messages import warn_user
from ffccrf._support.types import Indices
from ffccrf._table.table import Table


def read_groups(
    table: Table, position: int, known: dict[Hashable, int]
) -> tuple[Indices, dict[Hashable, int]]:
    """Code the group labels; return the codes and those of the labels that are not `known`."""
    codes, labels = table.factorize(position, "group_column")
    if codes.min() < 0:
        raise ValueError(
            f"group_column {table.name(position)!r} has missing values. Give those rows a label: "
            "a shared one links them, and one each keeps them apart."
        )
    unseen = (label for label in labels if label not in known)
    added = {label: code for code, label in enumerate(unseen, len(known))}
    if (single := _in_single_precision(added)) and single & _in_single_precision(known):
        warn_user(
            f"group_column {table.name(position)!r} has labels that equal those of fit only when "
            "rounded, and so count as new groups. Give it one type of float in both tables."
        )
    recode = np.array([known[v] if v in known else added[v] for v in labels], dtype=np.intp)
    return recode[codes], added


def _in_single_precision(labels: Iterable[Hashable]) -> set[float]:
    """Round the labels that are fractions, such as 0.1, which differ between the two floats."""
    rounded = (float(np.float32(v)) for v in labels if isinstance(v, float) and v % 1 > 0)
    # Large ones round to whole numbers, which distinct labels may well share.
    return {value for value in rounded if value % 1}
