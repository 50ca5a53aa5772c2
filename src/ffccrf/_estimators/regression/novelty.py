"""How far rows lie outside the training data, in the columns that tell something of y."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ffccrf._support.pickling import Stored
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Fold, Indices, Mask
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
# A row is remote if its links to labels are weaker than at this quantile of the held-out rows.
_REMOTE_SHARE = 0.03
_USER = "The calibration"


@dataclass(frozen=True)
class WatchedColumn(Stored):
    """A column of numbers or times with its range, or one of categories with those seen."""

    position: int
    effect: float
    kind: str
    is_date: bool = False
    limits: tuple[float, float] | None = None
    categories: frozenset[Hashable] = frozenset()


@dataclass(frozen=True)
class Remoteness(Stored):
    """What a row loses by lying farther from the labels than held-out rows do.

    Base models that see the position learn from the labels nearby too. Their held-out errors are
    then small, and the field alone would trust them as much between clusters as within them.
    """

    # The precision that the labels lend a row that is not yet remote.
    usual_pull: float = 0.0
    # The share of y's variance that is at stake.
    effect: float = 0.0

    @classmethod
    def of(cls, pull: Floats, errors: Floats, columns: list[Floats], y: Floats) -> "Remoteness":
        """`pull` and `errors` are of held-out rows; `columns`, those of X that the kernels read."""
        if not len(pull):
            return cls()
        sample = sample_rows(len(y), _SAMPLE_ROWS)
        effect = sum(_effect(_bins(column[sample]), y[sample], chance=-2) for column in columns)
        explained = 1 - np.mean(errors**2)
        return cls(float(np.quantile(pull, _REMOTE_SHARE)), float(min(effect, explained)))

    def variances(self, pull: Floats) -> dict[str, Floats]:
        if self.usual_pull <= 0 or self.effect <= 0:
            return {}
        # Trees copy a label from elsewhere, which errs twice as much as the labels' mean.
        return {"remote": 2 * self.effect * (1 - np.minimum(pull / self.usual_pull, 1)) ** 2}


@dataclass(frozen=True)
class Novelty(Stored):
    columns: tuple[WatchedColumn, ...] = ()
    # Whether the folds held out rows that are later than all that they trained on.
    tried_the_future: bool = False
    remoteness: Remoteness = Remoteness()

    def variances(self, table: Table) -> dict[str, Floats]:
        """Return what each kind of novelty may add to the variance, in units of y's own."""
        parts: dict[str, Floats] = {}
        for column in self._unchanged(table):
            if column.limits is None:
                codes, levels = table.factorize(column.position)
                unseen = np.array([level not in column.categories for level in [*levels, None]])
                name, part = "unseen", unseen[codes]
            else:
                name, part = (
                    "outside",
                    _outside(table.numbers(column.position, _USER), *column.limits),
                )
            if part.any():
                parts[name] = parts.get(name, 0.0) + column.effect * part
        return parts

    def untried_future(self, table: Table) -> int | None:
        """Return a date column in which most rows are later than any that the folds tried."""
        for column in () if self.tried_the_future else self._unchanged(table):
            if column.is_date and column.limits is not None:
                is_later = table.numbers(column.position, _USER) > column.limits[1]
                if is_later.mean() > 0.5:
                    return column.position
        return None

    def _unchanged(self, table: Table) -> list[WatchedColumn]:
        """A column may be all gaps, or of another type that the user's own models read."""
        return [column for column in self.columns if table.kind(column.position) == column.kind]


def watch_columns(
    table: Table, positions: list[int], y: Floats, folds: list[Fold], share: float
) -> tuple[Novelty, dict[str, Floats]]:
    """Return the columns to watch, and each training row's novelty to the fold that held it out.

    `share` is the part of the prediction that depends on the columns.
    """
    sample = sample_rows(len(y), _SAMPLE_ROWS)
    readable = [j for j in positions if table.kind(j) in ("number", "time", "text")]
    effects = {j: share * _effect(_classes(table, j, sample), y[sample]) for j in readable}
    strongest = sorted(effects, key=lambda j: -effects[j])[:_MAX_COLUMNS]
    columns, tried_the_future = [], False
    parts = {"unseen": np.zeros(len(y)), "outside": np.zeros(len(y))}
    for j in (j for j in strongest if effects[j] >= _LEAST_EFFECT):
        held_out = np.zeros(len(y))
        if table.kind(j) == "text":
            codes, levels = table.factorize(j)
            for train, test in folds:
                held_out[test] = ~np.isin(codes[test], codes[train])
            seen = frozenset([*levels, None] if codes.min() < 0 else levels)
            columns.append(WatchedColumn(j, effects[j], "text", categories=seen))
            parts["unseen"] += effects[j] * held_out
            continue
        values, is_date = table.numbers(j, _USER), table.cells(j) in (DATES, ZONED_DATES, PERIODS)
        finite: Mask = np.isfinite(values)
        limits = _limits(values[finite])
        for train, test in folds:
            low, high = _limits(values[train[finite[train]]])
            held_out[test] = _outside(values[test], low, high)
            tried_the_future |= is_date and bool(np.mean(values[test] > high) > 0.5)
        columns.append(WatchedColumn(j, effects[j], table.kind(j), is_date, limits))
        parts["outside"] += effects[j] * held_out
    novelty = Novelty(tuple(columns), tried_the_future)
    return novelty, {name: part for name, part in parts.items() if part.any()}


def _limits(values: Floats) -> tuple[float, float]:
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)


def _outside(values: Floats, low: float, high: float) -> Floats:
    if low == high:
        return np.zeros(len(values))
    excess = np.fmax(np.fmax(low - values, values - high), 0.0, dtype=np.float64) / (high - low)
    # The limit keeps the square finite.
    return _VARIANCE_PER_RANGE * np.minimum(excess, 1e6) ** 2


def _classes(table: Table, position: int, rows: Indices) -> Indices:
    if table.kind(position) == "text":
        return table.factorize(position)[0][rows] + 1
    return _bins(table.numbers(position, _USER)[rows])


def _bins(values: Floats) -> Indices:
    n_bins = int(np.clip(len(values) // 10, 2, _BINS))
    # Gaps sort last, into a bin of their own.
    return np.searchsorted(np.sort(values)[:: -(-len(values) // n_bins)], values)


def _effect(classes: Indices, y: Floats, chance: float = 2) -> float:
    """Return the share of the variance between the classes, less some deviations of `chance`."""
    counts, centred = np.bincount(classes), y - y.mean()
    total, freedom = centred @ centred, np.count_nonzero(counts) - 1
    if not total or freedom >= len(y) - 1:
        return 0.0
    between = np.sum(np.bincount(classes, centred) ** 2 / np.maximum(counts, 1))
    within = (total - between) / (len(y) - 1 - freedom)
    return float((between - within * (freedom + chance * np.sqrt(2 * freedom))) / total)
