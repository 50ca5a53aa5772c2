"""A covariance in the terms that geostatistics reports."""

import numpy as np

from ffccrf._kriging import _native
from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._support.types import Floats

# The practical range is where this share of the correlation is left.
LEFT_AT_RANGE = 0.05


def describe_covariance(covariance: KrigingCovariance) -> tuple[float, Floats, float]:
    """Return the smooth share of the sill, the practical ranges, and the long axis's angle."""
    variances, _, _, smooth = covariance.components.T
    n_space, transform = covariance.n_space, covariance.transform
    plane = transform[:n_space, : min(n_space, 2)]
    if n_space == 3:
        plane = east_north_up(covariance.origin[:3])[:, :2].T @ plane
    directions, shrinkage, _ = np.linalg.svd(plane)
    ranges = _range_along(covariance, 0) / shrinkage[::-1]
    if covariance.has_further_axes:
        ranges = np.r_[ranges, _range_along(covariance, -1) / transform.diagonal()[n_space:]]
    angle = np.degrees(np.arctan2(*directions[::-1, -1])) % 180 if n_space > 1 else 0.0
    return float(variances @ smooth / covariance.sill), ranges, float(angle)


def east_north_up(place: Floats) -> Floats:
    """Return, as columns, the three directions at a place on the sphere."""
    lon, lat = np.arctan2(place[1], place[0]), np.arctan2(place[2], np.hypot(*place[:2]))
    east = np.array([-np.sin(lon), np.cos(lon), 0])
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return np.column_stack([east, np.cross(up, east), up])


def _range_along(covariance: KrigingCovariance, axis: int) -> float:
    """Return the practical range along an axis of the scaled points, a site's own part aside."""
    variances, rates = covariance.components[:, 0], covariance.components[:, 1:3]
    lags = np.zeros((400, len(covariance.origin)))
    lags[:, axis] = np.geomspace(0.1 / rates.max(), 10 / rates.min(), len(lags))
    terms = covariance.components, 0.0, covariance.n_space
    left = _native.covariances(terms, 0 * lags[:1], lags)[0] / variances.sum()
    return float(np.interp(LEFT_AT_RANGE, left[::-1], lags[::-1, axis]))
