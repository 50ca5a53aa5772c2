"""Latitude and longitude as places on a spherical Earth."""

import numpy as np

from ffccrf._support.types import Axis, Column, Floats

EARTH_RADIUS_KM = 6371.0088


def on_sphere(lat: Floats, lon: Floats) -> Axis:
    """Turn degrees into three coordinates in kilometres, whose distances are chords."""
    lat, lon = np.radians(lat, dtype=np.float64), np.radians(lon, dtype=np.float64)
    ring = EARTH_RADIUS_KM * np.cos(lat)
    return [ring * np.cos(lon), ring * np.sin(lon), EARTH_RADIUS_KM * np.sin(lat)]


def check_degrees(user: str, latlon: tuple[Column, Column], lat: Floats, lon: Floats) -> None:
    if (np.abs(lat) > 90).any():
        raise ValueError(
            f"{user} has latitudes beyond ±90 in column {latlon[0]!r}. Is the pair swapped? Give "
            "latlon=(latitude, longitude) in degrees, or projected coordinates as columns."
        )
    if (np.abs(lon) > 720).any():
        raise ValueError(
            f"{user} has longitudes beyond ±720 in column {latlon[1]!r}. Give latlon in degrees, "
            "with NaN for a missing value, or projected coordinates as columns."
        )
