"""Which columns say where and when a row is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column
from ffccrf._table.geometry import is_geographic
from ffccrf._table.table import Table


@dataclass(frozen=True)
class Positions(Stored):
    """Columns as a kernel names them: `latlon` in degrees, other numbers in `space`, and dates."""

    latlon: tuple[Column, Column] | None = None
    space: tuple[Column, ...] = ()
    time: tuple[Column, ...] = ()

    @property
    def columns(self) -> tuple[Column, ...]:
        return (*(self.latlon or ()), *self.space, *self.time)


def read_positions(
    table: Table, coordinates: Any, group_position: int | None = None
) -> Positions | None:
    """Sort the `coordinates` into place and time. A geometry is the place if they name none."""
    geometries = [j for j in table.geometries if j != group_position]
    if coordinates is None and not geometries:
        return None
    named = [] if coordinates is None else np.array(coordinates, dtype=object, ndmin=1).tolist()
    listed = [table.position(column, "coordinates") for column in named]
    if coordinates is None or (listed and all(table.kind(j) == "time" for j in listed)):
        listed = geometries[:1] + listed
    spelled = (axis for j in listed for axis in table.used_axes_of(j) or [j])
    # Within a graph the group column is constant, and base models do not see it.
    chosen = [j for j in dict.fromkeys(spelled) if j != group_position]
    for position in chosen:
        table.finite_numbers(position, "coordinates")
    latlon = None
    for geometry in geometries:
        lon, lat, _ = table.axes_of(geometry)
        if not latlon and {lon, lat} <= {*chosen} and is_geographic(table.geometries[geometry]):
            _check_latitudes(table, geometry, lat)
            latlon = table.name(lat), table.name(lon)
            chosen = [j for j in chosen if j not in (lon, lat)]
    return Positions(
        latlon,
        tuple(table.name(j) for j in chosen if table.kind(j) == "number"),
        tuple(table.name(j) for j in chosen if table.kind(j) == "time"),
    )


def _check_latitudes(table: Table, geometry: int, latitude: int) -> None:
    if (np.abs(table.numbers(latitude, "coordinates")) > 90).any():
        raise ValueError(
            f"Column {table.name(geometry)!r} has a geographic reference system, but latitudes "
            "beyond ±90. Build its points as (longitude, latitude), or name its true system with "
            "set_crs(..., allow_override=True)."
        )
