"""Where the rows are, measured in the width of a typical cell."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ffccrf._downscaling.cells import Cells
from ffccrf._filters import BACKENDS, PointCloud
from ffccrf._support.types import Floats, Indices
from ffccrf._table.positions import Positions
from ffccrf._table.sphere import on_sphere
from ffccrf._table.table import Table

MAX_AXES = 4
# A spread below this share of the whole extent is rounding.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Places:
    """The rows' `points`, and the known cells' `centres` and `widths`, all in typical widths."""

    points: Floats
    centres: Floats
    widths: Floats
    row_spacing: float

    def cloud(self, bandwidth: float, others: Floats | None = None) -> PointCloud:
        """Return the points in units of a bandwidth, and beside them any other (n, d) columns."""
        extra = () if others is None else tuple(others.T)
        scales = (1 / bandwidth,) * self.points.shape[1] + (1.0,) * len(extra)
        return PointCloud((*self.points.T, *extra), scales)


class Smoother:
    """Weighted means of the nearby rows' values."""

    def __init__(self, cloud: PointCloud) -> None:
        self._filter = BACKENDS["lattice"].filter(cloud)
        self._totals = self._filter @ np.ones(len(cloud))

    def __call__(self, values: Floats) -> Floats:
        return ((self._filter @ values).T / self._totals).T


def read_axes(table: Table, positions: Positions | None) -> list[Floats]:
    """Return the coordinates in sets that share a unit: the plane, and then each other axis."""
    if positions is None or not positions.columns:
        raise ValueError(
            "downscale needs to know where each row is. Name the columns of position, as in "
            "coordinates=['x', 'y'], or pass a GeoDataFrame."
        )
    if len(positions.columns) > MAX_AXES:
        raise ValueError(
            f"coordinates names {len(positions.columns)} columns, and downscale takes {MAX_AXES}. "
            "Name only those of position and time: the others are used as covariates."
        )
    columns = table.matrix(
        [table.position(c, "coordinates") for c in positions.columns], "downscale"
    )
    if np.isnan(columns).any(axis=1).all():
        raise ValueError(
            f"No row has a value in each of {list(positions.columns)}. Name only the columns of "
            "position and time in coordinates."
        )
    n_plane = 2 if positions.latlon or len(positions.space) > 1 else 1
    plane = columns[:, :n_plane]
    if positions.latlon:
        plane = np.column_stack(on_sphere(*plane.T))
    return [plane, *columns.T[n_plane:, :, None]]


def measure_places(axes: list[Floats], cells: Cells) -> Places:
    """Scale each set of axes by the cells' typical width along it."""
    scaled: list[Floats] = []
    flat, spreads = [], []
    for columns in axes:
        columns = _without_gaps(columns, cells)
        if not (extent := np.ptp(columns, axis=0).max()):
            continue
        columns = (columns - columns.mean(axis=0)) / extent
        # A square of side w has a variance of w² / 12 along each axis. A sphere has two of them.
        n_axes = min(int(np.count_nonzero(np.ptp(columns, axis=0))), 2)
        offsets = np.square(cells.within(columns)).sum(axis=1)
        widths = np.sqrt(12 / n_axes * np.bincount(cells.codes, offsets) / cells.sizes)
        if (is_wide := widths > _ROUNDING).any():
            width = _typical(widths[is_wide], cells.sizes[is_wide])
            scaled.append(columns / width)
            spreads.append((n_axes, widths / width))
        else:
            flat.append(columns)
    for columns in flat:
        scaled.append(columns * _scale_between_cells(columns, scaled, cells))
    points = snapped(np.hstack(scaled) if scaled else np.zeros((len(cells.codes), 1)))
    widths = spreads[0][1] if spreads else np.ones(len(cells.means))
    n_axes = max(sum(n for n, _ in spreads), 1)
    row_spacing = _typical(cells.sizes, cells.sizes) ** (-1 / n_axes)
    return Places(points, cells.centres(points)[cells.known], widths[cells.known], row_spacing)


def snapped(columns: Floats) -> Floats:
    """Remove the rounding errors that a change of units leaves.

    A grid's points lie on the faces of a lattice, where such errors would choose other vertices.
    """
    return np.asfortranarray(np.round(columns * 2**20) / 2**20)


def oriented(columns: Floats) -> Floats:
    """Turn centred columns so that their longer tail is positive, as a lattice is not symmetric."""
    return columns * np.where((columns * columns * columns).mean(axis=0) < -1e-6, -1, 1)


def _typical(values: Floats | Indices, sizes: Indices) -> float:
    """Return the geometric mean of the median cell's value and that of the median row's cell.

    Among districts, most cells are small ones in towns, while most rows may lie in large ones.
    """
    return float(np.sqrt(np.median(values) * np.median(np.repeat(values, sizes))))


def _without_gaps(columns: Floats, cells: Cells) -> Floats:
    """Put a row without a position at the centre of its cell, or else of the map."""
    if not (gaps := np.isnan(columns)).any():
        return columns
    centres = cells.centres(columns)
    centres = np.where(np.isnan(centres), np.nanmean(columns, axis=0), centres)
    return np.where(gaps, centres[cells.codes], columns)


def _scale_between_cells(columns: Floats, others: list[Floats], cells: Cells) -> float:
    """Scale axes along which no cell extends, such as the date of a daily grid."""
    own = cells.centres(columns)[cells.known]
    distinct = np.unique(own.round(6), axis=0)
    if len(distinct) < 2:
        return 1.0
    step = float(np.median(KDTree(distinct).query(distinct, 2)[0][:, 1]))
    if not others:
        return 1 / step
    rest, means = cells.centres(np.hstack(others))[cells.known], cells.means[cells.known]
    asked = np.random.default_rng(0).permutation(len(means))[:2000]

    def error_from_neighbors(scale: float) -> float:
        centres = np.column_stack([rest, own * scale])
        distances, nearest = KDTree(centres).query(centres[asked], min(9, len(means)))
        weights = (nearest != asked[:, None]) / (distances**2 + 0.01)
        guesses = np.average(means[nearest], axis=1, weights=weights)
        return float(np.square(guesses - means[asked]).sum())

    # From steps that are far apart, which win a tie, to a whole axis as long as a cell is wide.
    return min(np.geomspace(16 / step, 1, 9), key=error_from_neighbors)
