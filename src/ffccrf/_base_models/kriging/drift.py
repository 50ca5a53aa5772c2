"""The columns in which the mean is linear, and the check that each can have a slope."""

from typing import Any

import numpy as np

from ffccrf._kriging.mean import column_moments, whitening
from ffccrf._support.types import Column, Floats
from ffccrf._table.table import Table

USER = "drift"
# A column that varies by less than this share of its size varies by rounding alone.
ROUNDING = 1e-14


def choose_drift(table: Table, drift: Any) -> tuple[Column, ...]:
    """Return the table's own names for the columns, which must hold numbers or dates."""
    listed = [] if drift is None else np.array(drift, dtype=object, ndmin=1).tolist()
    positions = [table.position(column, USER) for column in listed]
    for position in positions:
        if table.kind(position) == "text":
            raise ValueError(
                f"drift needs numbers, but column {table.name(position)!r} holds text or "
                "categories. Turn it into columns of 0 and 1, as with pandas.get_dummies(X, "
                "drop_first=True), or leave it to a trend."
            )
    return tuple(table.name(position) for position in positions)


def read_drift(table: Table, columns: tuple[Column, ...]) -> Floats | None:
    if not columns:
        return None
    return table.matrix([table.position(column, USER) for column in columns], USER)


def check_slopes(drift: Floats, columns: tuple[Column, ...]) -> None:
    """Refuse a column whose slope the labelled rows cannot tell."""
    center, covariance = column_moments(drift)
    for j, column in enumerate(columns):
        if np.sqrt(covariance[j, j]) <= ROUNDING * abs(center[j]):
            raise ValueError(
                f"The drift column {column!r} is constant or empty in the {len(drift)} sample(s) "
                "with coordinates, so it has no slope. Remove it from drift."
            )
    # Filled gaps would hide that columns agree wherever all are known.
    complete = drift[~np.isnan(drift).any(axis=1)]
    if len(complete) > len(columns) and np.ptp(complete, axis=0).all():
        covariance = column_moments(complete)[1]
    for j, column in enumerate(columns):
        if whitening(covariance[: j + 1, : j + 1]).shape[1] <= j:
            raise ValueError(
                f"The drift column {column!r} is collinear with {list(columns[:j])}: in these "
                f"{len(drift)} rows it is a constant plus multiples of them, so the slopes cannot "
                "be told apart. Remove it from drift."
            )
