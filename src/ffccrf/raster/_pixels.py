"""A raster's pixels as the rows of the table that a model was fitted on."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ffccrf._support.types import Mask
from ffccrf.raster._reference_system import plane_axes, stated_system

# A file that is read without decoding marks missing pixels with one of these attributes' values.
_FILL_ATTRIBUTES = ("_FillValue", "missing_value", "nodata")


@dataclass(frozen=True)
class PixelReader:
    """Turns blocks of the raster's `variables` into a table with the model's `columns`."""

    columns: list[Hashable]
    has_names: bool
    variables: list[Hashable]
    fill_values: dict[Hashable, list[Any]]
    # The variables whose gaps make a pixel nodata, and whether it takes a gap in all of them.
    masking: list[Hashable]
    needs_all_gaps: bool
    # The system of each geometry column in fit; the variables of x and y; and their system.
    geometries: dict[Hashable, str | None]
    axes: list[Hashable]
    system: Any

    def read(self, blocks: Sequence[NDArray[Any]]) -> tuple[Any, Mask]:
        """Return the table of the pixels that have data, if any has, and which those are."""
        import pandas as pd

        values = {
            name: _with_gaps(block.ravel(), self.fill_values[name])
            for name, block in zip(self.variables, blocks, strict=True)
        }
        has_data: Any = np.ones(blocks[0].size, bool)
        if self.masking:
            gaps = np.array([pd.isna(values[name]) for name in self.masking])
            has_data = ~(gaps.all(axis=0) if self.needs_all_gaps else gaps.any(axis=0))
        if not has_data.any():
            return None, has_data
        columns = {name: column[has_data] for name, column in values.items()}
        if self.geometries:
            return self._with_points(columns), has_data
        table = pd.DataFrame({name: columns[name] for name in self.columns})
        return table if self.has_names else table.to_numpy(), has_data

    def _with_points(self, columns: dict[Hashable, Any]) -> Any:
        import geopandas

        points = geopandas.points_from_xy(*(columns[axis] for axis in self.axes), crs=self.system)
        for name, system in self.geometries.items():
            columns[name] = points.to_crs(system) if system and self.system else points.copy()
            columns[name] = geopandas.GeoSeries(columns[name]).set_crs(system, allow_override=True)
        table = {name: columns[name] for name in self.columns}
        return geopandas.GeoDataFrame(table, geometry=next(iter(self.geometries)))


def pixel_reader(
    raster: Any,
    columns: list[Hashable],
    has_names: bool,
    geometries: dict[Hashable, str | None],
    nodata: str | None,
) -> PixelReader:
    """Find each of a model's columns in the raster."""
    plain = [name for name in columns if name not in geometries]
    if lacking := [name for name in plain if name not in raster.variables]:
        raise ValueError(
            f"The raster lacks the columns {lacking}, which the model was fitted on; it has "
            f"{list(raster.variables)}. Add them with raster.assign(...), rename its own with "
            "raster.rename(...), or fit the model without them."
        )
    axes = plane_axes(raster) if geometries else []
    if geometries and not axes:
        raise ValueError(
            f"The raster lacks the coordinates for the model's column {next(iter(geometries))!r}; "
            f"it has {list(raster.variables)}. Name them 'x' and 'y' with raster.rename(...)."
        )
    read = [*plain, *axes]
    dims = {dim for name in read for dim in raster[name].dims}
    if not dims:
        raise ValueError(
            f"The raster holds a single value of each of {read}. Pass one that has dimensions, "
            "as with raster.expand_dims(...)."
        )
    masking = [name for name in read if name not in raster.dims and name not in axes]
    # A model of position and time alone takes the outline of whatever the raster holds.
    takes_outline = not any(name in raster.data_vars and raster[name].ndim for name in masking)
    outlines = [name for name, layer in raster.data_vars.items() if {*layer.dims} == dims]
    if takes_outline := takes_outline and bool(outlines):
        masking = outlines
    if nodata is None:
        masking = []
    elif nodata == "all":
        masking = [name for name in masking if raster[name].ndim > 1] or masking
    variables = list(dict.fromkeys([*read, *masking]))
    return PixelReader(
        columns,
        has_names,
        variables,
        {name: _fill_values(raster[name].attrs) for name in variables},
        masking,
        takes_outline or nodata == "all",
        geometries,
        axes,
        stated_system(raster) if geometries else None,
    )


def _fill_values(attributes: dict[str, Any]) -> list[Any]:
    stated = [attributes[key] for key in _FILL_ATTRIBUTES if attributes.get(key) is not None]
    return [value for values in stated for value in np.ravel(values)]


def _with_gaps(values: NDArray[Any], fill_values: list[Any]) -> NDArray[Any]:
    if values.dtype.kind in "fiu" and fill_values:
        fills = np.array(fill_values, values.dtype if values.dtype.kind == "f" else None)
        is_fill = np.isin(values, fills)
        return np.where(is_fill, np.nan, values) if is_fill.any() else values
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8")
    if values.dtype.kind in "OUT":
        # Files have no NaN for text, and store a gap as an empty string.
        values = values.astype(object)
        values[np.isin(values, ["", *fill_values])] = None
    return values
