"""Where a cloud sits on the lattice, and how its vertices are named."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ffccrf._filters.interface import PointCloud, SpreadError
from ffccrf._filters.lattice import _build
from ffccrf._filters.lattice.storage import threads_for
from ffccrf._filters.operator import non_finite_error
from ffccrf._support.types import Floats, Indices

WORD = 2**64
GOLDEN_RATIO = 0x9E3779B97F4A7C15  # Times 2⁶⁴; odd, so that multiplying by it loses nothing.
UNSCRAMBLE = pow(GOLDEN_RATIO, -1, WORD)
MAX_REACH = 2**30 - 8
MAX_CORNERS = 2**32 - 2**16
# A simplex reaches one cell past its point, the blur two more, and a new point one more.
MARGIN = 5


class Frame(NamedTuple):
    """The map from points to lattice coordinates, and from those to keys.

    A key is a few 64-bit words, each linear in the coordinates and the group, modulo 2⁶⁴. A
    neighbour's key is therefore one addition away. Within `reach`, no two vertices share a key.
    """

    labels: Indices | None  # The group codes in use, if they had to be renumbered.
    centres: Floats  # (n_groups + 1, d): NaN for an empty group, and in the last row.
    factors: Floats  # (d,): applied to the centred columns, before the change of basis.
    reach: Floats  # (d,): a bound on the size of each lattice coordinate.
    steps: NDArray[np.uint64]  # (d + 1, n_words): a key's change along each blur direction.
    group_step: NDArray[np.uint64]  # (n_words,)
    origin: NDArray[np.uint64]  # (n_words,): the key at the centre of group 0.

    def read_queries(self, cloud: PointCloud) -> _build.Columns:
        """Return new points, with every unknown group sent to the last centre."""
        columns = _float_columns(cloud)
        unknown = len(self.centres) - 1
        if cloud.groups is None and self.labels is None:
            return _build.Columns(columns, None)
        groups = np.zeros(len(cloud), np.intp) if cloud.groups is None else cloud.groups
        if self.labels is None:
            codes, known = groups, (groups >= 0) & (groups < unknown)
        else:
            codes = np.searchsorted(self.labels, groups)
            known = self.labels.take(codes, mode="clip") == groups
        return _build.Columns(columns, np.where(known, codes.astype(np.intp), unknown))


def frame_cloud(cloud: PointCloud, centred: bool = True) -> tuple[_build.Columns, Frame]:
    """Check a cloud, and return it as the native code reads it, with a frame that holds it.

    A vertex lies at the middle of each group if `centred`, and otherwise at the origin.
    """
    _check_size(cloud)
    labels, codes, n_groups = _group_codes(cloud.groups)
    columns = _build.Columns(_float_columns(cloud), codes)
    # Each thread fills a box for every group.
    n_threads = threads_for(len(cloud), len(cloud.columns)) if n_groups * 64 < len(cloud) else 1
    boxes = _build.bounding_boxes(columns, n_groups + 1, n_threads)
    if boxes is None or boxes[0].min() == -np.inf or boxes[1].max() == np.inf:
        raise non_finite_error()

    lengths, basis = _basis(len(cloud.columns))
    factors = lengths * cloud.scales
    with np.errstate(invalid="ignore", over="ignore"):
        low, high = boxes[0] / 2, boxes[1] / 2
        if not centred:
            low, high = np.minimum(low, -high), np.maximum(high, -low)
        centres = low + high
        half_widths = (high - low).max(axis=0, initial=0.0)
        reach = np.ceil(np.abs(basis * factors) @ half_widths) + MARGIN
        if not reach.max() <= MAX_REACH:
            spread = 2 * np.abs(half_widths * cloud.scales).max()
            raise SpreadError(
                f"The points' spread of {spread:.3g} bandwidths is more than the lattice's keys "
                "can hold. Remove the outliers or use a larger bandwidth."
            )
    return columns, Frame(labels, centres, factors, reach, *_key_layout(reach, n_groups))


def _check_size(cloud: PointCloud) -> None:
    d = len(cloud.columns)
    if not 1 <= d <= _build.DIMENSION_LIMIT:
        raise ValueError(
            f"The lattice takes 1 to {_build.DIMENSION_LIMIT} dimensions, not {d}. "
            "Select fewer columns, or reduce them with PCA."
        )
    if len(cloud) * (d + 1) > MAX_CORNERS:
        raise ValueError(
            f"{len(cloud):,} points would overflow the lattice's 32-bit indices: in {d} "
            f"dimensions it takes at most {MAX_CORNERS // (d + 1):,}. Split them into parts."
        )


def _float_columns(cloud: PointCloud) -> list[NDArray[np.floating]]:
    arrays = cloud.columns if cloud.groups is None else (*cloud.columns, cloud.groups)
    if any(array.shape != (len(cloud),) for array in arrays):
        raise ValueError("A cloud's columns and groups must be vectors of the same length.")
    return [
        column
        if column.dtype in (np.float64, np.float32) and column.flags.aligned
        else column.astype(np.float64)
        for column in cloud.columns
    ]


def _group_codes(groups: Indices | None) -> tuple[Indices | None, Indices | None, int]:
    """Return the labels if gaps made renumbering worth while, the codes, and their bound."""
    if groups is None or len(groups) == 0:
        return None, None, 1
    if groups.min() < 0:
        raise ValueError("Group codes must not be negative.")
    n_groups = int(groups.max()) + 1
    if n_groups <= len(groups):
        return None, np.require(groups, np.intp, ["C", "A"]), n_groups
    labels, codes = np.unique(groups, return_inverse=True)
    return labels, codes, len(labels)


@cache
def _basis(d: int) -> tuple[Floats, Floats]:
    """Return the factor for each column, and the matrix that then gives lattice coordinates."""
    index = np.arange(1, d + 1)
    # Orthogonal columns that span the plane of zero sum in d + 1 dimensions.
    plane = np.triu(np.ones((d + 1, d)))
    plane[index, index - 1] = -index
    # Splat, blur and slice together have unit variance at a scale of √(2/3).
    return np.sqrt(2 / 3 / (index * (index + 1))), plane[:d] - plane[d]


def _key_layout(reach: Floats, n_groups: int) -> tuple[NDArray[np.uint64], ...]:
    """Pack the coordinates and the group as digits of as few words as hold them."""
    # A digit is never 0, which leaves the key of all zeros free to mean "no vertex".
    middles = [int(cells) + 2 for cells in reach]
    radices = [2 * middle + 1 for middle in middles] + [n_groups]
    places = []
    word, place = 0, 1
    for radix in radices:
        if place * radix > WORD:
            word, place = word + 1, 1
        places.append((word, place))
        place *= radix

    rows = [[0] * (word + 1) for _ in places]
    for row, (word, place) in zip(rows, places, strict=True):
        # The first word doubles as the hash, so it takes in the others, scrambled. They are also
        # kept as they are, so it still determines its own digits.
        row[word] = place
        row[0] = place * pow(GOLDEN_RATIO, word + 1, WORD) % WORD
    *axes, group_step = rows
    words = list(zip(*axes, strict=True))
    last_axis = [-sum(steps) % WORD for steps in words]
    origin = [sum(map(int.__mul__, middles, steps)) % WORD for steps in words]
    table = np.array([*axes, last_axis, group_step, origin], np.uint64)
    return table[:-2], table[-2], table[-1]
