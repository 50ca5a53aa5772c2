"""One panel of a map: an image, points that may lie in time, or a GeoDataFrame's shapes."""

from typing import Any

import matplotlib.dates as mdates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from numpy.typing import NDArray

from ffccrf._support.types import Column
from ffccrf._table.columns import DATES, PERIODS, ZONED_DATES
from ffccrf._table.geometry import is_geographic
from ffccrf._table.table import Table

USER = "MapDisplay"


def read_places(X: Any, columns: tuple[Column, Column] | None) -> Any:
    """Return two columns side by side, as objects if one holds dates, or else X's geometry."""
    table = Table(X)
    if columns is None and table.geometries:
        return next(iter(table.geometries.values()))
    if np.shape(np.array(columns, dtype=object)) != (2,):
        raise ValueError(
            f"{USER} needs columns=(horizontal, vertical), or X as a GeoDataFrame with a geometry."
        )
    axes = [_axis(table, table.position(column, USER)) for column in columns]  # type: ignore[union-attr]
    has_dates = any(axis.dtype.kind == "M" for axis in axes)
    return np.column_stack([axis.astype(object) if has_dates else axis for axis in axes])


def draw_panel(ax: Axes, values: NDArray[Any], places: Any, style: dict[str, Any]) -> Any:
    """Draw the values, and return the artist that a colour bar can read."""
    if places is None:
        return ax.imshow(values, **style)
    if not hasattr(places, "geom_type"):
        table = Table(places)
        return _draw_points(ax, values, _axis(table, 0), _axis(table, 1), style)
    is_there = ~(places.isna() | places.is_empty).to_numpy()
    if not is_there.any():
        raise ValueError(f"{USER} has nothing to draw: every geometry is missing or empty.")
    places, values = places[is_there], values[is_there]
    if not (places.geom_type == "Point").all():
        return _draw_shapes(ax, values, places, style)
    x, y = places.x.to_numpy(), places.y.to_numpy()
    # A degree of longitude shrinks with the latitude; near a pole the map is kept legible.
    ax.set_aspect(1 / max(np.cos(np.radians(y.mean())), 0.1) if is_geographic(places) else 1)
    return _draw_points(ax, values, x, y, style)


def _axis(table: Table, position: int) -> NDArray[Any]:
    values = table.numbers(position, USER)
    if table.cells(position) not in (DATES, ZONED_DATES, PERIODS):
        return values
    return (values * 1e6).round().astype("M8[us]")


def _draw_points(
    ax: Axes, values: NDArray[Any], x: NDArray[Any], y: NDArray[Any], style: dict[str, Any]
) -> Any:
    points = ax.scatter(x, y, c=values, **{"s": np.clip(30_000 / len(values), 1, 30), **style})
    for axis, coordinate in ((ax.xaxis, x), (ax.yaxis, y)):
        if coordinate.dtype.kind == "M":
            axis.set_major_formatter(mdates.ConciseDateFormatter(axis.get_major_locator()))
    return points


def _draw_shapes(ax: Axes, values: NDArray[Any], shapes: Any, style: dict[str, Any]) -> Any:
    # geopandas draws polygons, lines and points as a collection each, which must share one scale.
    scale: Any = ScalarMappable(style.get("norm")).norm
    scale.vmin, scale.vmax = style.get("vmin", scale.vmin), style.get("vmax", scale.vmax)
    scale.autoscale_None(np.ma.masked_invalid(values))
    style = {key: value for key, value in style.items() if key not in ("vmin", "vmax")}
    n_before = len(ax.collections)
    frame = shapes.to_frame("shape").assign(value=values.astype(np.float64))
    frame.plot(column="value", ax=ax, **{**style, "norm": scale})
    return ax.collections[n_before]
