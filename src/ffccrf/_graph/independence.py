"""Sets of groups that can be worked on together without changing each other's results."""

import numpy as np

from ffccrf._graph.edges import complete_rows, varies_in_group
from ffccrf._graph.rows import Rows
from ffccrf._support.types import Indices


def independent_batches(rows: Rows, max_shared_rows: int) -> list[Indices | slice]:
    """Pack groups as `Rows.batches` does, but only with their like, and the large ones alone."""
    if rows.groups is None or not np.ptp(rows.groups):
        return [slice(None)]
    is_large = np.bincount(rows.groups)[rows.groups] > max_shared_rows
    parts = _parted(np.where(is_large, rows.groups, -1 - _axis_patterns(rows, rows.groups)))
    if len(parts) == 1:
        return rows.batches()
    return [part[batch] for part in parts for batch in Rows(len(part), rows.groups[part]).batches()]


def _axis_patterns(rows: Rows, groups: Indices) -> Indices:
    """Number the rows by which axes vary in their group.

    A filter leaves out the constant axes, and its error depends on how many remain.
    """
    patterns = [np.zeros(groups.max() + 1, bool)]
    for geometry in rows.geometries:
        complete = complete_rows(geometry.points)
        within = groups[complete]
        for column in geometry.points.columns if len(within) else ():
            varying = within[varies_in_group(column[complete], within)]
            patterns.append(np.bincount(varying, minlength=len(patterns[0])) > 0)
    return np.unique(patterns, axis=1, return_inverse=True)[1].ravel()[groups]


def large_groups_apart(rows: Rows, max_rows: int) -> list[Indices]:
    """Return each group of more than `max_rows` rows alone, and the others together."""
    if rows.groups is None:
        return [np.arange(len(rows))]
    is_large = np.bincount(rows.groups)[rows.groups] > max_rows
    return _parted(np.where(is_large, rows.groups, -1))


def _parted(keys: Indices) -> list[Indices]:
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
