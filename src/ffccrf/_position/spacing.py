"""How far apart the labels lie, and which axes of a position share a unit."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from ffccrf._filters.bandwidths import spreads_of
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Axis, Floats, Indices

# The sides of a map differ by less than this; columns whose spreads differ more have other units.
_MAP_RATIO = 8.0
_MEASURED_ROWS = 2_000


def share_a_unit(spreads: Sequence[float] | Floats) -> bool:
    return bool(max(spreads) < _MAP_RATIO * min(spreads))


def axis_units(axes: list[Axis], plane: Sequence[int], groups: Indices | None) -> Floats:
    """Return each axis's own spacing; those of the `plane` share one if they look alike."""
    spreads = spreads_of([axes[axis] for axis in plane])
    is_map = len(plane) > 1 and share_a_unit(spreads)
    blocks = [[axis] for axis in range(len(axes)) if not (is_map and axis in plane)]
    units = np.ones(len(axes))
    for block in [*blocks, list(plane)] if is_map else blocks:
        units[block] = label_spacing([axes[axis] for axis in block], units[block], groups) or 1.0
    return units


def label_spacing(axes: list[Axis], units: Floats, groups: Indices | None) -> float:
    """Return the median distance from a place to the nearest other in its group, or 0."""
    scaled = [part / unit for axis, unit in zip(axes, units, strict=True) for part in axis]
    points = np.array(scaled, dtype=np.float64).T
    complete = np.isfinite(points).all(axis=1)
    if not complete.any():
        return 0.0
    points = points[complete]
    reach = 2 * float(np.linalg.norm(np.ptp(points, axis=0))) or 1.0
    if groups is not None:
        points = np.column_stack([points, 2 * reach * groups[complete]])
    points = points[np.lexsort(points.T)]
    points = points[np.append(True, np.diff(points, axis=0).any(axis=1))]
    asked = points[sample_rows(len(points), _MEASURED_ROWS)]
    distances = KDTree(points).query(asked, [2], distance_upper_bound=reach)[0]
    return float(np.median(found)) if len(found := distances[distances < reach]) else 0.0
