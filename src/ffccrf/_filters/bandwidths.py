"""Bandwidths of bare axes, which know no columns: applying them, and rules of thumb for them."""

import numpy as np

from ffccrf._filters.interface import PointCloud
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Axis, Floats, Indices

_SAMPLE_ROWS = 20_000


def spreads_of(axes: list[Axis]) -> Floats:
    """Return each axis's standard deviation, robustly where possible; 0 for a constant one."""
    return np.array(
        [np.linalg.norm([_spread(part) for part in axis]) / np.sqrt(_rank(axis)) for axis in axes]
    )


def bandwidth_for(neighbours: float, axes: list[Axis], spreads: Floats, n_rows: float) -> Floats:
    """Return the bandwidths that give a row of a Gaussian cloud so many neighbours."""
    rank = sum(_rank(axis) for axis, spread in zip(axes, spreads, strict=True) if spread)
    share = min(neighbours / n_rows, 0.3) ** (2 / max(rank, 1))
    return np.where(spreads > 0, spreads * np.sqrt(2 * share / (1 - share)), 1.0)


def _rank(axis: Axis) -> int:
    # Places on the sphere have three coordinates, but lie on a surface.
    return min(len(axis), 2)


def _spread(values: Floats) -> float:
    values = values[~np.isnan(values)]
    if not len(values) or values.min() == values.max():
        return 0.0
    low, high = np.quantile(values[sample_rows(len(values), _SAMPLE_ROWS)], [0.1, 0.9])
    return float((high - low) / 2.563 or values.std())


def scaled_points(axes: list[Axis], bandwidths: Floats, groups: Indices | None) -> PointCloud:
    scales = [1 / float(width) for axis, width in zip(axes, bandwidths, strict=True) for _ in axis]
    return PointCloud(tuple(column for axis in axes for column in axis), tuple(scales), groups)
