"""Numbers that are not data: fill values, and columns in other units or another order.

A column's extent is the least, the quartiles and the greatest of its distinct values. Distinct
values are used so that a column that is mostly zeros, or mostly one fill value, keeps its scale.
"""

from collections.abc import Collection, Iterable

import numpy as np

from ffccrf._support.messages import warn_user
from ffccrf._support.types import Column, Floats, Mask
from ffccrf._table.table import Table

# A value is far out if it lies this many ranges beyond the others, and as many tails times the
# tail's length in quartiles: in a long tail, large steps are usual.
_FAR = 8.0
# A value that files use as a mark needs fewer tails; more if it is small, as a saturated 255 is.
_MARK_TAILS, _SMALL_MARK_TAILS = 1.5, 4.0
# A few distinct values, such as doses, may lie at any distances.
_FEWEST_LEVELS = 10
_SAMPLED_ROWS = 2_000
# New rows have moved if all of them lie this many training ranges outside, or shrink this much.
_MOVED_RANGES, _SHRUNK = 2.0, 0.01


def extent_of(values: Floats, name: str, remedy: str = "put NaN in its place") -> Floats:
    """Return the extent of the values, without any fill value, of which the user is warned."""
    levels = _levels(values)
    for end in (0, -1):
        if len(levels) > 2:
            others = np.delete(levels, end)
            if _is_fill(levels[end], extent := _extent(others)):
                warn_user(
                    f"{name} holds {levels[end]:.7g}, far from its other values, which lie between "
                    f"{extent[0]:.7g} and {extent[-1]:.7g}. If it is a fill value, {remedy}."
                )
                levels = others
    return _extent(levels)


def extents_of(table: Table, positions: Iterable[int]) -> Floats:
    """Return an extent for each column of the table, which is NaN but for the given numbers."""
    extents = np.full((table.width, 5), np.nan)
    for j in positions:
        if table.kind(j) == "number":
            extents[j] = extent_of(table.numbers(j, "fit"), f"Column {table.name(j)!r}")
    return extents


def warn_of_new_values(
    table: Table, extents: Floats, coordinates: Collection[Column], may_move: bool = False
) -> None:
    """Compare each column with its extent in ``fit``.

    Rows `may_move` as a whole if only their distances from each other count.
    """
    recorded = np.flatnonzero(~np.isnan(extents[: table.width, 0])).tolist()
    positions = [j for j in recorded if table.kind(j) == "number"]
    spans, extents = table.spans(positions), extents[positions]
    spans[np.isinf(spans)] = np.nan  # whoever reads that column refuses it
    is_beyond = (spans[:, 0] < extents[:, 0]) | (spans[:, 1] > extents[:, -1])
    moved = _moved(spans, extents) if is_beyond.any() else np.zeros(len(spans), dtype=bool)
    if table.n_rows >= _FEWEST_LEVELS:
        moved |= _shrunk(spans, extents)
    # One covariate may drift, as a year does. A coordinate, or several columns at once, do not.
    shifted = [table.name(positions[place]) for place in np.flatnonzero(moved).tolist()]
    is_shifted = len(shifted) > 1 or any(name in coordinates for name in shifted)
    for place in np.flatnonzero(moved | is_beyond).tolist():
        (low, high), extent = spans[place], extents[place]
        found = [value for value in (low, high) if _is_fill(value, extent)]
        if moved[place] and may_move:
            found = [value for value in found if _is_a_limit(abs(value))]
        elif moved[place] and is_shifted:
            found.append(high)
        if found:
            warn_user(
                f"Column {table.name(positions[place])!r} holds {found[0]:.7g}, but in fit it lay "
                f"between {extent[0]:.7g} and {extent[-1]:.7g}. Give the columns in the units and "
                "the order that they had in fit, and NaN in place of a fill value."
            )


def _levels(values: Floats) -> Floats:
    """Return the sorted distinct values; of a long column, a sample and the two at each end."""
    values = values[np.isfinite(values)]
    if len(values) > 2 * _SAMPLED_ROWS:
        ends = values.min(), values.max()
        inner = values[(values > ends[0]) & (values < ends[1])]
        next_ends = (inner.min(), inner.max()) if len(inner) else ()
        values = np.concatenate([inner[:: len(inner) // _SAMPLED_ROWS + 1], ends, next_ends])
    return np.unique(values).astype(np.float64)


def _extent(levels: Floats) -> Floats:
    """The quartiles are NaN if the values are too few to have a shape."""
    if not len(levels):
        return np.full(5, np.nan)
    extent = np.interp(np.linspace(0, len(levels) - 1, 5), np.arange(len(levels)), levels)
    if len(levels) < _FEWEST_LEVELS:
        extent[[1, 3]] = np.nan
    return extent


def _is_fill(value: float, extent: Floats) -> bool:
    edge, quartile = extent[:2] if value < extent[2] else extent[:2:-1]
    # Zero far from the rest means "none", as in the year of a renovation.
    if value == 0 or edge == extent[2] or not np.isfinite(value):
        return False
    tail = edge - extent[2]
    with np.errstate(all="ignore"):
        tails = (value - edge) / tail
        needed = _FAR * np.maximum(tail / (quartile - extent[2]), np.ptp(extent) / abs(tail))
    as_mark = _MARK_TAILS if abs(value) >= 999 else _SMALL_MARK_TAILS
    return bool(tails > needed or (tails > as_mark and _is_a_limit(abs(value))))


def _is_a_limit(size: float) -> bool:
    """Whether a number is the largest that some decimal digits or some type can hold."""
    digits = f"{size:.6e}"[:8].replace(".", "").rstrip("0")
    is_nines = len(digits) > 1 and set(digits) == {"9"}
    is_binary = any(np.frexp(edge)[0] == 0.5 for edge in (size, size + 1))
    return size >= 1e19 or (size >= 99 and (is_nines or is_binary))


def _moved(spans: Floats, extents: Floats) -> Mask:
    """Return which columns lie far outside their range, or have changed places with another."""
    low, high, middle = extents[:, 0], extents[:, -1], spans.mean(axis=1)
    reach = np.where(np.isnan(extents[:, 1]), np.inf, _MOVED_RANGES * (high - low))
    moved = (spans[:, 1] < low - reach) | (spans[:, 0] > high + reach)
    outside = np.flatnonzero((spans[:, 1] < low) | (spans[:, 0] > high))

    def within(values: Floats) -> Mask:
        return (values[outside, None] >= low[outside]) & (values[outside, None] <= high[outside])

    # Columns of much the same range stray into each other's by chance.
    fits, alike = within(middle), within(extents[:, 2])
    moved[outside] |= (fits & fits.T & ~(alike & alike.T)).any(axis=1)
    return moved


def _shrunk(spans: Floats, extents: Floats) -> Mask:
    """Return which columns have shrunk towards 0, if several have: kilometres for metres."""
    usual = np.abs(extents[:, [1, 3]]).mean(axis=1)
    shrunk = (np.abs(spans).max(axis=1) < _SHRUNK * usual) & (spans[:, 0] < spans[:, 1])
    return shrunk & (shrunk.sum() > 1)
