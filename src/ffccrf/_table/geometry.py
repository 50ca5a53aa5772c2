"""A geopandas column as two numbers. Its own methods do the work, so nothing is imported."""

from typing import Any

import numpy as np

from ffccrf._support.types import Floats

# Each geometry column gives these two, whose names are its own, a dot and the axis.
AXES = ("x", "y")


def inner_points(geometries: Any) -> tuple[Floats, Floats]:
    """Return a point in each shape, NaN if it is missing or empty; in degrees if geographic."""
    # Unlike a centroid, this point lies inside a bent or a many-part polygon.
    is_simple = (geometries.geom_type == "Point").all()
    corners = (geometries if is_simple else geometries.representative_point()).bounds.to_numpy()
    if is_geographic(geometries):
        # A few reference systems measure angles in grads.
        corners = corners * round(np.degrees(geometries.crs.axis_info[0].unit_conversion_factor), 9)
    return corners[:, 0], corners[:, 1]


def is_geographic(geometries: Any) -> bool:
    return geometries.crs is not None and geometries.crs.is_geographic


def reference_system(geometries: Any) -> str | None:
    """Return the reference system as text that `to_crs` takes."""
    return None if geometries.crs is None else geometries.crs.srs


def check_reference_system(geometries: Any, expected: str | None, name: Any) -> None:
    found = geometries.crs
    if reference_system(geometries) == expected:
        return
    # geopandas always puts the longitude first, whatever order the system declares.
    if found is not None and expected and found.equals(expected, ignore_axis_order=True):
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
