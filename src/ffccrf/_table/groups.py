"""The column that keeps graphs apart."""

from collections.abc import Hashable

import numpy as np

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
    recode = np.array([known[v] if v in known else added[v] for v in labels], dtype=np.intp)
    return recode[codes], added
