"""How far rows lie outside the training data, in the columns that tell something of y.

All variances here are in units of y's own.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import RidgeCV

from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Fold, Indices
from ffccrf._table.columns import DATES, PERIODS, ZONED_DATES
from ffccrf._table.table import Table

# A column's effect is the share of y's variance that lies between its categories, or between so
# many bins of its numbers, on a sample of so many rows.
_BINS, _SAMPLE_ROWS = 10, 4_000
# Only the columns of the greatest effects are watched, so that a wide table costs no more.
_MAX_COLUMNS, _LEAST_EFFECT = 16, 0.005
# Over one more range of a column, a straight line moves y by 12 times its variance and a flat
# one by nothing. A deviation between the two holds both.
_VARIANCE_PER_RANGE = 4.0
# A prediction that stops following a slope is off by 1.4 deviations if the slope does go on.
_SHARE_OF_LOST_SLOPE = 0.5
_USER = "The calibration"


class ColumnRange(NamedTuple):
    """A column of numbers or times with its limits, or one of categories with those seen."""

    position: int
    effect: float
    kind: str
    is_date: bool = False
    limits: tuple[float, float] | None = None
    categories: frozenset[Hashable] = frozenset()
    # Its term ``slope * (value − centre)`` in a linear model of y.
    slope: float = 0.0
    centre: float = 0.0
    # What a gap adds, if the training rows had none.
    gap_effect: float = 0.0


def extrapolation(columns: list[ColumnRange], table: Table, mean: Floats) -> dict[str, Floats]:
    """Return what each kind of extrapolation may add to the variances of rows with this `mean`."""
    unseen, outside, gaps, line, rise = np.zeros((5, table.n_rows))
    for column in _unchanged(columns, table):
        if column.limits is None:
            codes, levels = table.factorize(column.position)
            is_new = np.array([level not in column.categories for level in [*levels, None]])
            unseen += column.effect * is_new[codes]
            continue
        values = table.numbers(column.position, _USER).astype(np.float64)
        is_gap = np.isnan(values)
        gaps += column.gap_effect * is_gap
        values[is_gap] = column.centre if column.slope else column.limits[0]
        excess = _excess(values, *column.limits)
        outside += column.effect * _VARIANCE_PER_RANGE * excess**2
        shift = column.slope * np.ptp(column.limits) * excess
        line += column.slope * (np.clip(values, *column.limits) - column.centre) + shift
        rise += shift
    # Of the line's rise beyond the limits, this is the part that the prediction does not follow.
    lost = np.clip(line - mean, np.minimum(rise, 0), np.maximum(rise, 0))
    slope = _SHARE_OF_LOST_SLOPE * lost**2
    return _present({"unseen": unseen, "outside": outside, "gaps": gaps, "slope": slope})


def later_dates(columns: list[ColumnRange], table: Table) -> int | None:
    """Return a date column in which most rows are later than all training rows."""
    for column in _unchanged(columns, table):
        last = column.limits[1] if column.is_date and column.limits else None
        if last is not None and np.mean(table.numbers(column.position, _USER) > last) > 0.5:
            return column.position
    return None


def column_ranges(table: Table, positions: list[int], y: Floats, share: float) -> list[ColumnRange]:
    """Return the columns to watch. `share` is the part of the prediction that depends on them."""
    sample = sample_rows(len(y), _SAMPLE_ROWS)
    readable = [j for j in positions if table.kind(j) in ("number", "time", "text")]
    effects = {j: share * _effect(_classes(table, j, sample), y[sample]) for j in readable}
    strongest = sorted(effects, key=lambda j: -effects[j])[:_MAX_COLUMNS]
    numbers = {j: table.numbers(j, _USER) for j in strongest if table.kind(j) != "text"}
    terms = _linear_terms([values[sample] for values in numbers.values()], share * y[sample])
    columns = []
    for (j, values), (slope, centre, part) in zip(numbers.items(), terms, strict=True):
        # Beside correlated columns, a slope can matter more than its column does alone.
        if (most := max(effects[j], part)) >= _LEAST_EFFECT:
            is_date = table.cells(j) in (DATES, ZONED_DATES, PERIODS)
            column = ColumnRange(j, max(effects[j], 0.0), table.kind(j), is_date, _limits(values))
            gap_effect = 0.0 if np.isnan(values).any() else most
            columns.append(column._replace(slope=slope, centre=centre, gap_effect=gap_effect))
    for j in (j for j in strongest if j not in numbers and effects[j] >= _LEAST_EFFECT):
        codes, levels = table.factorize(j)
        seen = frozenset([*levels, None] if codes.min() < 0 else levels)
        columns.append(ColumnRange(j, effects[j], "text", categories=seen))
    return columns


def held_out_extrapolation(
    columns: list[ColumnRange], table: Table, folds: list[Fold]
) -> tuple[dict[str, Floats], bool]:
    """Return how far each row lies outside its fold's training rows, and if a fold lay later."""
    parts, tried_the_future = np.zeros((2, table.n_rows)), False
    for column in columns:
        held_out = np.zeros(table.n_rows)
        if column.limits is None:
            codes = table.factorize(column.position)[0]
            for train, test in folds:
                held_out[test] = ~np.isin(codes[test], codes[train])
        else:
            values = table.numbers(column.position, _USER)
            for train, test in folds:
                excess = _excess(values[test], *_limits(values[train]))
                held_out[test] = _VARIANCE_PER_RANGE * np.nan_to_num(excess) ** 2
                tried_the_future |= column.is_date and bool(np.mean(excess > 0) > 0.5)
        parts[int(column.limits is not None)] += column.effect * held_out
    return _present({"unseen": parts[0], "outside": parts[1]}), tried_the_future


def _present(parts: dict[str, Floats]) -> dict[str, Floats]:
    return {name: part for name, part in parts.items() if part.any()}


def _unchanged(columns: list[ColumnRange], table: Table) -> list[ColumnRange]:
    """Leave out a column that now has another type, which the user's own models may read."""

    def is_comparable(column: ColumnRange) -> bool:
        kind = table.kind(column.position)
        # Text or dates that are all gaps read as numbers.
        return kind == column.kind or (
            kind == "number" and bool(np.isnan(table.numbers(column.position, _USER)).all())
        )

    return list(filter(is_comparable, columns))


def _linear_terms(columns: list[Floats], y: Floats) -> list[list[float]]:
    """Return each column's slope and centre in a ridge regression, and its term's variance."""
    if not columns or len(y) < 3:
        return [[0.0, 0.0, 0.0]] * len(columns)
    values = np.ma.masked_invalid(np.column_stack(columns).astype(np.float64))
    with np.errstate(all="ignore"):
        centres, spreads = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
    spreads[(spreads == 0) | ~np.isfinite(spreads)] = np.inf
    ridge = RidgeCV(len(y) * np.geomspace(0.01, 100, 9))
    slopes = ridge.fit(((values - centres) / spreads).filled(0), y).coef_
    return np.column_stack([slopes / spreads, centres, slopes**2]).tolist()


def _limits(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)


def _excess(values: Floats, low: float, high: float) -> Floats:
    """Return how many ranges each value lies above the limits, or minus how many below."""
    if low == high:
        return np.zeros(len(values))
    values = np.asarray(values, dtype=np.float64)
    # The bound keeps the square finite.
    return np.clip((values - np.clip(values, low, high)) / (high - low), -1e6, 1e6)


def _classes(table: Table, position: int, rows: Indices) -> Indices:
    if table.kind(position) == "text":
        return table.factorize(position)[0][rows] + 1
    return _bins(table.numbers(position, _USER)[rows])


def _bins(values: Floats) -> Indices:
    n_bins = int(np.clip(len(values) // 10, 2, _BINS))
    # Gaps sort last, into a bin of their own.
    return np.searchsorted(np.sort(values)[:: -(-len(values) // n_bins)], values)


def _effect(classes: Indices, y: Floats) -> float:
    """Return the share of the variance between the classes, less two deviations of chance."""
    counts, centred = np.bincount(classes), y - y.mean()
    total, freedom = centred @ centred, np.count_nonzero(counts) - 1
    if not total or freedom >= len(y) - 1:
        return 0.0
    between = np.sum(np.bincount(classes, centred) ** 2 / np.maximum(counts, 1))
    within = (total - between) / (len(y) - 1 - freedom)
    return float((between - within * (freedom + 2 * np.sqrt(2 * freedom))) / total)
