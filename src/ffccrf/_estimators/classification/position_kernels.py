"""Kernels on a position, at multiples of the distance from one label to the next."""

from collections.abc import Iterator

import numpy as np

from ffccrf._kernels.coordinates import Coordinates
from ffccrf._kernels.gaussian_kernel import GaussianKernel, kernel_axes, used_columns
from ffccrf._position.spacing import axis_units, label_spacing
from ffccrf._support.types import Indices
from ffccrf._table.positions import Positions

# Bandwidths in spacings.
_SCALES = (1.0, 3.0, 9.0)
# Those of kernels that are joined with the components, and the components' own. Rows that see no
# label can only pool their base predictions, which pays over a whole region of one colour.
_JOINED, _JOINED_WITHOUT_LABELS = (4.0, 1.0), (27.0, 0.3)
# A kernel on more dimensions than these finds next to no neighbours.
_MAX_DIMENSIONS = 6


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
        units = axis_units(axes, plane, own_groups)
        if not (spacing := label_spacing(axes, units, own_groups)):
            continue
        extra = components[:room]
        shapes: list[tuple[float, list[str], list[float]]] = [(scale, [], []) for scale in _SCALES]
        shapes += [(scale, extra, [width] * len(extra)) for scale, width in joined if extra]
        for scale, more, widths in shapes:
            kernel = GaussianKernel([*columns, *more] or None, latlon=positions.latlon)
            listed = coordinates.in_units(kernel, np.append(scale * spacing * units, widths))
            yield kernel.set_params(bandwidth=listed[0] if len(listed) == 1 else listed)
