"""The places of new rows, brought into the conventions of the training rows."""

from collections.abc import Iterable

import numpy as np

from ffccrf._support.messages import warn_user
from ffccrf._support.types import Column, Floats
from ffccrf._table.geometry import at_height, is_geographic, moved_east
from ffccrf._table.table import Table


def conformed(table: Table, extents: Floats, longitudes: Iterable[Column] = ()) -> Table:
    """Bring longitudes to the training rows' side of the date line, and give places a height.

    `longitudes` are plain columns; a geometry's are known by its system.
    """
    if table.width != len(extents):
        return table
    own = [column for column in longitudes if not isinstance(column, str) or column in table.names]
    for position in (table.position(column, "latlon") for column in own):
        if table.kind(position) == "number":
            values = table.numbers(position, "predict")
            if (turns := _turns(values, extents[position])).any():
                table = table.replaced(position, values + turns)
    for position, shapes in table.geometries.items():
        x, _, z = table.axes_of(position)
        east, height = table.numbers(x, "predict"), extents[z, 2]
        if is_geographic(shapes) and (turns := _turns(east, extents[x])).any():
            table = table.replaced(position, moved_east(shapes, turns))
        is_flat = np.isnan(table.numbers(z, "predict")) & ~np.isnan(east)
        if is_flat.any() and not np.isnan(height):
            warn_user(
                f"Column {shapes.name!r} had a height (Z) in fit, but {is_flat.sum()} rows "
                f"have none, and are predicted at {height:.4g}. Give them heights, or fit on "
                "geometry.force_2d()."
            )
            table = table.replaced(position, at_height(table.geometries[position], is_flat, height))
    return table


def _turns(longitudes: Floats, extent: Floats) -> Floats:
    """Return the whole turns, in degrees, that take each longitude nearest to those of ``fit``."""
    offsets = (extent[0] + extent[-1]) / 2 - longitudes
    # Beyond two turns a number is no longitude, and is left for the checks to find.
    is_new = (np.abs(longitudes) <= 720) & ((longitudes < extent[0]) | (longitudes > extent[-1]))
    return np.where(is_new, 360 * np.round(offsets / 360), 0.0)
