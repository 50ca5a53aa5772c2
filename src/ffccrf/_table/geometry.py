"""A geopandas column as numbers. Its own methods do the work, so geopandas is not imported."""

from functools import lru_cache
from typing import Any

import numpy as np

from ffccrf._support.types import Floats, Mask

# Each geometry column gives these three, whose names are its own, a dot and the axis.
AXES = ("x", "y", "z")


def inner_points(geometries: Any) -> tuple[Floats, Floats]:
    """Return a point in each shape, NaN if it is missing or empty; in degrees if geographic."""
    # Unlike a centroid, this point lies inside a bent or a many-part polygon.
    is_simple = (geometries.geom_type == "Point").all()
    corners = (geometries if is_simple else geometries.representative_point()).bounds.to_numpy()
    if is_geographic(geometries):
        corners = corners * _degrees_in_a_unit(geometries)
    return corners[:, 0], corners[:, 1]


def heights(geometries: Any) -> Floats:
    """Return each point's z, and NaN for a flat point or any other shape."""
    z = np.full(len(geometries), np.nan)
    if (has_z := geometries.has_z.to_numpy()).any():
        is_point = has_z & (geometries.geom_type == "Point").to_numpy()
        z[is_point] = geometries[is_point].z
    return z


def at_height(geometries: Any, rows: Mask, z: float) -> Any:
    """Return the shapes, with those of some `rows` as points at the height `z`."""
    shapes = geometries.array.copy()
    shapes[rows] = shapes[rows].representative_point().force_2d().force_3d(z)
    return shapes


def moved_east(geometries: Any, degrees: Floats) -> Any:
    """Return the shapes, each with so many degrees added to its longitudes."""
    shapes = geometries.array.copy()
    for step in np.unique(degrees[degrees != 0]):
        shift, rows = np.array([step / _degrees_in_a_unit(geometries), 0, 0]), degrees == step
        shapes[rows] = shapes[rows].transform(shift.__add__, include_z=True)
    return shapes


def _degrees_in_a_unit(geometries: Any) -> float:
    """A few reference systems measure angles in grads."""
    return round(np.degrees(geometries.crs.axis_info[0].unit_conversion_factor), 9)


def is_geographic(geometries: Any) -> bool:
    return geometries.crs is not None and geometries.crs.is_geographic


def reference_system(geometries: Any) -> str | None:
    """Return the reference system as text that `to_crs` takes."""
    return None if geometries.crs is None else geometries.crs.srs


def check_reference_system(geometries: Any, expected: str | None, name: Any) -> None:
    found = geometries.crs
    if reference_system(geometries) == expected:
        return
    if found is not None and expected and _are_one_system(found.srs, expected):
        return
    wanted = expected if expected is None or len(expected) < 40 else "that of the training frame"
    if expected is None:
        remedy = "Give the training frame its system with set_crs, and fit again."
    elif found is None:
        remedy = "Name its system with set_crs, and convert it with to_crs if that is another."
    else:
        remedy = "Convert it with X.to_crs(training_frame.crs)."
    raise ValueError(
        f"Column {name!r} has the coordinate reference system (CRS) {found and found.name}, "
        f"but in fit it had {wanted}. {remedy}"
    )


@lru_cache
def _are_one_system(first: str, second: str) -> bool:
    """Whether going from one to the other changes no number, however each is spelled."""
    from pyproj import CRS, Transformer
    from pyproj.exceptions import ProjError

    try:
        # geopandas always puts the east first, whatever order a system declares.
        change = Transformer.from_crs(first, second, always_xy=True)
    except ProjError:  # a local system, which nothing converts
        return CRS(first).equals(second)
    return change.definition.startswith("proj=noop")
