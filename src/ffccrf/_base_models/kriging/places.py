"""Columns of position and time as the points that kriging measures between."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ffccrf._support.types import Column, Floats
from ffccrf._table.positions import Positions, read_positions
from ffccrf._table.sphere import check_degrees, on_sphere
from ffccrf._table.table import Table

USER = "LocalKriging"


def choose_positions(
    table: Table, columns: Any, latlon: Any, drift: tuple[Column, ...] = ()
) -> Positions:
    """Check LocalKriging's `columns` and `latlon`, and fill in their defaults."""
    named = None if columns is None else _names(table, columns)
    if latlon is not None:
        pair = _names(table, latlon)
        if len(pair) != 2 or any(_is_time(table, column) for column in pair):
            raise ValueError(
                f"latlon={latlon!r} must name two columns of degrees: (latitude, longitude)."
            )
        rest = [column for column in named or () if column not in pair]
        times = tuple(column for column in rest if _is_time(table, column))
        return Positions((pair[0], pair[1]), tuple(c for c in rest if c not in times), times)
    if named is None and not table.geometries:
        named = [table.name(j) for j in table.features() if table.kind(j) != "text"]
        _names(table, named)
        # A drift column is a coordinate too only if the others do not make a plane.
        others = [column for column in named if column not in drift]
        named = others if sum(not _is_time(table, column) for column in others) >= 2 else named
    positions = read_positions(table, named)
    if positions is None or not positions.columns:
        raise ValueError(
            f"{USER} has no coordinates. Give it numeric or date columns, latlon, or a geometry."
        )
    return positions


def n_space_axes(positions: Positions) -> int:
    """Return how many of the points' first axes are space: a sphere's three, a plane or a line."""
    return 3 if positions.latlon is not None else min(max(len(positions.space), 1), 2)


def read_points(table: Table, positions: Positions, user: str = USER) -> Floats:
    """Return a point for each row, with NaN in gaps: kilometres on a sphere, and seconds."""
    points = table.matrix([table.position(column, user) for column in positions.columns], user)
    if positions.latlon is None:
        return points
    lat, lon = points.T[:2]
    check_degrees(user, positions.latlon, lat, lon)
    return np.column_stack([*on_sphere(lat, lon), points[:, 2:]])


def are_times(table: Table, columns: Iterable[Column]) -> list[bool]:
    return [_is_time(table, column) for column in columns]


def check_kinds(table: Table, columns: Iterable[Column], were_times: list[bool]) -> None:
    """Refuse dates where `fit` saw numbers, and the reverse."""
    for column, was_time in zip(columns, were_times, strict=True):
        if _is_time(table, column) == was_time:
            continue
        if not np.isnan(table.numbers(table.position(column, USER), USER)).all():
            kind = "dates" if was_time else "numbers"
            raise ValueError(f"Column {column!r} held {kind} in fit. Convert it to {kind}.")


def _names(table: Table, columns: Any) -> list[Column]:
    """Return the table's own names for the distinct columns, which must hold numbers or dates."""
    listed = np.array(columns, dtype=object, ndmin=1).tolist()
    positions = list(dict.fromkeys(table.position(column, USER) for column in listed))
    for position in positions:
        if position not in table.geometries:
            table.numbers(position, USER)
    return [table.name(position) for position in positions]


def _is_time(table: Table, column: Column) -> bool:
    return table.kind(table.position(column, USER)) == "time"
