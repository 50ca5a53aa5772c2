"""A raster's reference system, and its axes, as the CF conventions and GDAL state them."""

from collections.abc import Hashable
from typing import Any

_SYSTEM_ATTRIBUTES = ("crs_wkt", "spatial_ref", "crs")
_AXIS_NAMES = {
    "X": ("x", "lon", "longitude", "easting", "projection_x_coordinate"),
    "Y": ("y", "lat", "latitude", "northing", "projection_y_coordinate"),
}


def grid_mappings(raster: Any) -> list[Hashable]:
    """Return the scalar variables that describe the system, those that the data names first."""
    variables = raster.variables
    named = [{**v.encoding, **v.attrs}.get("grid_mapping") for v in variables.values()]
    described = [
        name
        for name, variable in variables.items()
        if name in _SYSTEM_ATTRIBUTES
        or {"grid_mapping_name", *_SYSTEM_ATTRIBUTES} & {*variable.attrs}
    ]
    found = dict.fromkeys([*named, *described])
    return [name for name in found if name in variables and variables[name].ndim == 0]


def system_attributes(raster: Any) -> dict[str, Any]:
    """Return the raster's own attributes that place it on the Earth."""
    return {
        key: raster.attrs[key] for key in (*_SYSTEM_ATTRIBUTES, "transform") if key in raster.attrs
    }


def stated_system(raster: Any) -> Any:
    """Return the system in a form that geopandas takes, or None if the raster states none."""
    from pyproj import CRS

    mappings = [raster[name].attrs for name in grid_mappings(raster)]
    for attributes in (*mappings, raster.attrs, *(v.attrs for v in raster.data_vars.values())):
        for key in _SYSTEM_ATTRIBUTES:
            if key in attributes:
                return attributes[key]
        if "grid_mapping_name" in attributes:
            return CRS.from_cf(attributes)
    return None


def plane_axes(raster: Any) -> list[Hashable]:
    """Return the names of x and y, or nothing if either is missing."""
    # A projected grid may carry latitude and longitude too, but its system is that of its own axes.
    ordered = sorted(raster.variables, key=lambda name: name not in raster.dims)

    def is_axis(name: Hashable, axis: str) -> bool:
        attributes = raster.variables[name].attrs
        spellings = {str(name).lower(), attributes.get("standard_name")}
        return attributes.get("axis") == axis or bool(spellings & {*_AXIS_NAMES[axis]})

    found = [[name for name in ordered if is_axis(name, axis)] for axis in _AXIS_NAMES]
    return [names[0] for names in found] if all(found) else []
