"""Which columns say where a row is: those along which held-out rows gain from the labels nearby."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ffccrf._base_models.nearby_gain import Gain, NearbyGain
from ffccrf._base_models.neighbours import PositionAxes
from ffccrf._estimators.inputs import TrainingTable
from ffccrf._filters.bandwidths import spreads_of
from ffccrf._graph.rows import Rows
from ffccrf._learning.trials import shares_groups
from ffccrf._search.scorer import SCORED_ROWS
from ffccrf._search.screening import Columns, Screen
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Fold
from ffccrf._table.positions import Positions

# Fewer rows than this cannot tell a position from chance.
_MIN_ROWS = 30
# So many of the screen's best sets are tried for each kind of error, out of so many remembered.
_SETS_TRIED, _SETS_REMEMBERED = 3, 40
# The two columns of a map have one unit. Their spreads differ as its sides do: less than this.
_MAP_RATIO = 8.0
# Columns that look like a map's are chosen unless others gain this many times as much.
_MAP_PREFERENCE = 2.0
# What a position, or one more axis of it, must save: a share of the squared error that is worth
# the time, and standard errors enough for the best of a dozen tries. A map is a single try.
_LEAST_SHARE, _LEAST_T, _LEAST_T_OF_MAP = 0.02, 3.0, 1.5
# An axis's scale moves in steps of this factor. Neighbours hardly change within one step.
_STEP, _MAX_STEPS = 4.0, 4


class FoundPositions(NamedTuple):
    """The `axes` count the columns in the table's own order; `gain` is on held-out rows."""

    axes: PositionAxes
    gain: Gain


def find_positions(
    data: TrainingTable, folds: list[Fold], targets: Floats, baselines: list[Floats]
) -> FoundPositions | None:
    """Return the given positions with a scale for each axis, or else search for some.

    `targets` are (n,) or (n, c). `baselines` are out-of-fold predictions of them by models that see
    no other row's label, the plainest first. A position must improve on their best blend.
    """
    if not any(shares_groups(Rows(data.table.n_rows, data.groups), fold) for fold in folds):
        return None  # a new graph has no labels
    finder = _Finder(data, folds, targets, baselines)
    given = data.schema.positions
    if given is None and data.table.n_rows < _MIN_ROWS:
        return None
    found = finder.search() if given is None else finder.complete(given)
    return found and found._replace(axes=finder.named(found.axes))


class _Finder:
    """Here a column is a place among the numbers and dates that vary."""

    def __init__(
        self, data: TrainingTable, folds: list[Fold], targets: Floats, baselines: list[Floats]
    ) -> None:
        table = self._table = data.table
        usable = table.features(without=data.schema.group_position)
        self._places = [j for j in usable if table.kind(j) != "text" and table.varies(j)]
        self._values = table.matrix(self._places, "The default base model")
        self._dates = [i for i, j in enumerate(self._places) if table.kind(j) == "time"]
        self._judge = NearbyGain(self._values, data.groups, folds, targets, baselines)
        rows = sample_rows(table.n_rows, SCORED_ROWS, data.seed, data.groups)
        self._screened = list(self._values[rows].T), targets[rows], data.groups, rows
        self._plain_errors = (targets - (baselines[0] if baselines else targets.mean(axis=0)))[rows]
        self._errors = self._judge.errors[rows]
        self._spreads: dict[int, float] = {}

    def complete(self, given: Positions) -> FoundPositions | None:
        def varying(columns: tuple) -> Columns:
            places = (self._table.position(column, "coordinates") for column in columns)
            return tuple(self._places.index(j) for j in places if j in self._places)

        sphere, space, time = map(varying, (given.latlon or (), given.space, given.time))
        if not (columns := sphere + space + time):
            return None
        axes = self._start(columns)
        if len(sphere) == 2:
            scale = max(self._spread(column) for column in sphere)
            axes = replace(axes, scales=(scale, scale, *axes.scales[2:]), on_sphere=True)
        found = self._rescaled(self._tried(axes))
        return self._extended(found, [] if time else self._dates)

    def search(self) -> FoundPositions | None:
        if not self._places:
            return None
        columns, targets, groups, rows = self._screened
        screen = Screen(columns, targets, None if groups is None else groups[rows])
        ranked = screen.ranked(screen.singles_and_pairs(self._errors), self._plain_errors)
        maps = [pair for pair in ranked[: 10 * _SETS_REMEMBERED] if self._is_map(pair)]
        by_error = screen.ranked(ranked[:_SETS_REMEMBERED], self._errors)
        sets = dict.fromkeys([*ranked[:_SETS_TRIED], *by_error[:_SETS_TRIED], *maps[:2]])
        tried = {columns: self._tried(self._start(columns)) for columns in sets}
        best = max(
            sets, key=lambda s: tried[s].gain.share * (_MAP_PREFERENCE if s in maps[:2] else 1)
        )
        others = [(*best, j) for j in range(len(columns)) if j not in best]
        likely = screen.ranked(others[: 10 * _SETS_REMEMBERED], self._errors)[:1]
        found = self._extended(
            self._rescaled(tried[best]), [*self._dates, *(s[-1] for s in likely)]
        )
        least_t = _LEAST_T_OF_MAP if best in maps[:2] else _LEAST_T
        if found.gain.exceeds(None, _LEAST_SHARE, least_t):
            return found
        # A table that holds nothing but a position: trees come close, but draw a map of blocks.
        if len(self._places) == len(self._table.features()) - (groups is not None) <= 2:
            whole = self._tried(self._start(tuple(range(len(columns)))))
            return whole if self._judge.beats_the_mean(whole.axes, _LEAST_SHARE, 2.0) else None
        return None

    def named(self, axes: PositionAxes) -> PositionAxes:
        """Count the columns as the table does, and add their names."""
        places = tuple(self._places[column] for column in axes.columns)
        names = [self._table.name(j) for j in places]
        kinds = list(zip(names, axes.columns, strict=True))[2 * axes.on_sphere :]
        positions = Positions(
            (names[0], names[1]) if axes.on_sphere else None,
            tuple(name for name, column in kinds if column not in self._dates),
            tuple(name for name, column in kinds if column in self._dates),
        )
        return replace(axes, columns=places, positions=positions)

    def _spread(self, column: int) -> float:
        if column not in self._spreads:
            self._spreads[column] = float(spreads_of([[self._values[:, column]]])[0]) or 1.0
        return self._spreads[column]

    def _is_plane(self, pair: Columns) -> bool:
        low, high = sorted(map(self._spread, pair))
        return high < _MAP_RATIO * low and not set(pair) & set(self._dates)

    def _is_map(self, columns: Columns) -> bool:
        """Whether these are two columns side by side, in one unit, and no mere counts or flags."""
        if len(columns) != 2 or abs(columns[0] - columns[1]) != 1 or not self._is_plane(columns):
            return False
        return all(len(np.unique(self._screened[0][column])) >= _MIN_ROWS for column in columns)

    def _start(self, columns: Columns) -> PositionAxes:
        """Put a plane first, if there is one, with one scale; give other columns their spread."""
        numbers = tuple(column for column in columns if column not in self._dates)
        plane = next((pair for pair in pairwise(numbers) if self._is_plane(pair)), ())
        ordered = tuple(dict.fromkeys([*plane, *numbers, *columns]))
        scales = [max(map(self._spread, plane if j in plane else [j])) for j in ordered]
        return PositionAxes(ordered, tuple(scales), 2 if len(numbers) >= 2 else 1)

    def _tried(self, axes: PositionAxes) -> FoundPositions:
        return FoundPositions(axes, self._judge.gain(axes))

    def _rescaled(self, found: FoundPositions) -> FoundPositions:
        """Find the scale of each axis that does not share the unit of the first."""
        axes = found.axes
        shares_unit = axes.on_sphere or (axes.n_space == 2 and self._is_plane(axes.columns[:2]))
        for axis in range(1 + shares_unit, len(axes.columns)):
            for factor in (1 / _STEP, _STEP):
                before = found
                for _ in range(_MAX_STEPS):
                    scales = list(found.axes.scales)
                    scales[axis] *= factor
                    trial = self._tried(replace(found.axes, scales=tuple(scales)))
                    if trial.gain.share <= found.gain.share:
                        break
                    found = trial
                if found is not before:
                    break
        return found

    def _extended(self, found: FoundPositions, offered: list[int]) -> FoundPositions:
        """Add the one column, such as time beside a place, that gains most, if it gains enough."""
        axes, tried = found.axes, []
        for column in list(dict.fromkeys(j for j in offered if j not in axes.columns))[
            :_SETS_TRIED
        ]:
            columns, scales = (*axes.columns, column), (*axes.scales, self._spread(column))
            longer = replace(axes, columns=columns, scales=scales)
            if not axes.on_sphere:
                longer = self._start(tuple(sorted(columns)) if len(columns) == 3 else columns)
            tried.append(self._rescaled(self._tried(longer)))
        best = max(tried, key=lambda trial: trial.gain.share, default=found)
        return best if best.gain.exceeds(found.gain, _LEAST_SHARE, _LEAST_T) else found
