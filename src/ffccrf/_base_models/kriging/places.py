"""Columns of position and time as the points that kriging measures between."""

import numpy as np

from ffccrf._support.types import Floats
from ffccrf._table.positions import Positions
from ffccrf._table.table import Table

EARTH_RADIUS_KM = 6371.0088


def n_space_axes(positions: Positions) -> int:
    """Return how many of the points' first axes are space: a sphere's three, a plane or a line."""
    return 3 if positions.latlon is not None else min(max(len(positions.space), 1), 2)


def read_points(table: Table, positions: Positions, user: str = "LocalKriging") -> Floats:
    """Return a point for each row, with NaN in gaps: kilometres on a sphere, and seconds."""
    columns = [*(positions.latlon or ()), *positions.space, *positions.time]
    axes = [table.finite_numbers(table.position(column, user), user) for column in columns]
    if positions.latlon is not None:
        lat, lon = np.radians(axes[:2])
        ring = EARTH_RADIUS_KM * np.cos(lat)
        axes[:2] = ring * np.cos(lon), ring * np.sin(lon), EARTH_RADIUS_KM * np.sin(lat)
    return np.column_stack(axes)
