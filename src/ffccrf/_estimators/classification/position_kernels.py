"""Kernels on a position, at multiples of the distance from one label to the next."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import KDTree

from ffccrf._filters.bandwidths import spreads_of
from ffccrf._kernels.coordinates import Coordinates
from ffccrf._kernels.gaussian_kernel import GaussianKernel, kernel_axes, used_columns
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Axis, Floats, Indices
from ffccrf._table.positions import Positions

# Bandwidths in spacings.
_SCALES = (1.0, 3.0, 9.0)
# Those of kernels that are joined with the components, and the components' own. Rows that see no
# label can only pool their base predictions, which pays over a whole region of one colour.
_JOINED, _JOINED_WITHOUT_LABELS = (4.0, 1.0), (27.0, 0.3)
# The sides of a map differ by less than this; columns whose spreads differ more have other units.
_MAP_RATIO = 8.0
# A kernel on more dimensions than these finds next to no neighbours.
_MAX_DIMENSIONS = 6
_MEASURED_ROWS = 2_000


def position_kernels(
    positions: Positions,
    coordinates: Coordinates,
    rows: Indices,
    groups: Indices | None,
    sees_labels: bool,
) -> Iterator[GaussianKernel]:
    """Yield kernels on the place, and on place and time, for the spacing of the given `rows`."""
    components = list(coordinates.predictions)
    joined = [_JOINED] if sees_labels else [_JOINED, _JOINED_WITHOUT_LABELS]
    plane = [bool(positions.latlon) + axis for axis in range(len(positions.space))]
    for columns in dict.fromkeys([positions.space, positions.space + positions.time]):
        place = GaussianKernel(list(columns) or None, latlon=positions.latlon)
        room = _MAX_DIMENSIONS - len(columns) - 3 * bool(positions.latlon)
        if room < 0 or not used_columns(place):
            continue
        values = {column: coordinates.get(column)[rows] for column in used_columns(place)}
        axes, own_groups = kernel_axes(place, values), None if groups is None else groups[rows]
        units = _units(axes, plane, own_groups)
        if not (spacing := _spacing(axes, units, own_groups)):
            continue
        extra = components[:room]
        shapes: list[tuple[float, list[str], list[float]]] = [(scale, [], []) for scale in _SCALES]
        shapes += [(scale, extra, [width] * len(extra)) for scale, width in joined if extra]
        for scale, more, widths in shapes:
            kernel = GaussianKernel([*columns, *more] or None, latlon=positions.latlon)
            listed = coordinates.in_units(kernel, np.append(scale * spacing * units, widths))
            yield kernel.set_params(bandwidth=listed[0] if len(listed) == 1 else listed)


def _units(axes: list[Axis], plane: Sequence[int], groups: Indices | None) -> Floats:
    """Return each axis's own spacing; those of the `plane` share one if they look alike."""
    spreads = spreads_of([axes[axis] for axis in plane])
    is_map = len(plane) > 1 and spreads.max() < _MAP_RATIO * spreads.min()
    blocks = [[axis] for axis in range(len(axes)) if not (is_map and axis in plane)]
    units = np.ones(len(axes))
    for block in [*blocks, list(plane)] if is_map else blocks:
        units[block] = _spacing([axes[axis] for axis in block], units[block], groups) or 1.0
    return units


def _spacing(axes: list[Axis], units: Floats, groups: Indices | None) -> float:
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
