"""Which columns say where a row is: those along which held-out rows gain from the labels nearby."""

from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from ffccrf._filters.bandwidths import spreads_of
from ffccrf._position.nearby_gain import Gain, Labels, NearbyGain
from ffccrf._position.neighbours import PositionAxes
from ffccrf._position.screening import Columns, Screen
from ffccrf._position.spacing import share_a_unit
from ffccrf._support.sampling import sample_rows
from ffccrf._table.positions import Positions
from ffccrf._table.schema import Schema
from ffccrf._table.table import Table

# Fewer rows than this cannot tell a position from chance.
_MIN_ROWS = 30
# These bound the time: the rows that are screened, and the sets of columns that are then tried.
_SCREENED_ROWS, _SETS_TRIED, _MAPS_TRIED = 30_000, 3, 2
# A column with fewer distinct values is a count or a flag, and no side of a map.
_MAP_LEVELS = 20
# Columns that look like a map's are chosen unless others gain this many times as much.
_MAP_PREFERENCE = 2.0
# The standard errors that a gain must show. The best of many sets needs more than a map does.
_LEAST_T, _LEAST_T_OF_MAP = 3.0, 1.5
# An axis's scale moves in steps of this factor. Neighbours hardly change within one step.
_STEP, _MAX_STEPS = 4.0, 4


class FoundPosition(NamedTuple):
    """The `axes` count the columns in the table's own order; `gain` is on held-out rows."""

    axes: PositionAxes
    gain: Gain


def find_position(table: Table, schema: Schema, labels: Labels, seed: int) -> FoundPosition | None:
    """Return the schema's position with a scale for each axis, or else search for one."""
    given = schema.positions
    labels = labels._replace(folds=[fold for fold in labels.folds if all(map(len, fold))])
    if not labels.folds or (given is None and len(labels.targets) < _MIN_ROWS):
        return None
    finder = _Finder(table, schema.group_position, labels)
    found = finder.search(seed) if given is None else finder.complete(given)
    return found and found._replace(axes=finder.named(found.axes))


def _share(found: FoundPosition) -> float:
    return found.gain.share


class _Finder:
    """Here a column is a place among the numbers and dates that vary."""

    def __init__(self, table: Table, group_position: int | None, labels: Labels) -> None:
        self._table, self._labels = table, labels
        features = table.features(without=group_position)
        varying = [j for j in features if table.kind(j) == "nested" or table.varies(j)]
        numeric = (j for j in varying if table.kind(j) in ("number", "time"))
        read = {j: table.numbers(j, "The position")[labels.rows] for j in numeric}
        self._places = [j for j, values in read.items() if not np.isinf(values).any()]
        self._has_other_columns = len(self._places) < len(varying)
        self._values = np.array([read[j] for j in self._places], dtype=np.float64).T
        self._dates = [i for i, j in enumerate(self._places) if table.kind(j) == "time"]
        self._judge = NearbyGain(self._values, labels)
        self._spreads: dict[int, float] = {}
        self._gains: dict[PositionAxes, Gain] = {}

    def complete(self, given: Positions) -> FoundPosition | None:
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
        return self._extended(self._rescaled(axes), [] if time else self._dates)

    def search(self, seed: int) -> FoundPosition | None:
        if not self._places:
            return None
        groups, every = self._labels.groups, tuple(range(len(self._places)))
        rows = sample_rows(len(self._values), _SCREENED_ROWS, seed, groups)
        screen = Screen(
            list(self._values[rows].T),
            self._labels.targets[rows],
            None if groups is None else groups[rows],
        )
        errors = self._judge.errors[rows]

        def further_axes(found: FoundPosition) -> list[int]:
            longer = [(*found.axes.columns, j) for j in every if j not in found.axes.columns]
            return [*self._dates, *(s[-1] for s in screen.ranked(longer, errors)[:1])]

        ranked = screen.ranked(screen.singles_and_pairs(errors), errors)
        best = self._rescaled(self._best_of(ranked[:_SETS_TRIED]).axes)
        found = self._extended(best, further_axes(best))
        rival = _share(found) if found.gain.exceeds(None, _LEAST_T) else 0.0
        if maps := list(islice(filter(self._is_map, ranked), _MAPS_TRIED)):
            # Under folds by station a map shows only together with time, so it is extended first.
            plane = self._best_of(maps)
            mapped = self._extended(plane, [*found.axes.columns, *further_axes(plane)])
            # A map that only adds an axis to the rival pair must show that the axis helps.
            rivals = set(found.axes.columns)
            only_adds = len(rivals) > 1 and rivals < set(mapped.axes.columns)
            is_ahead = (1 if only_adds else _MAP_PREFERENCE) * _share(mapped) >= rival
            if is_ahead and mapped.gain.exceeds(None, _LEAST_T_OF_MAP):
                return mapped
        if rival:
            return found
        # Where a table holds nothing but a position, trees come close, but draw a map of blocks.
        if len(every) <= 2 + len(self._dates[:1]) and not self._has_other_columns:
            whole = self._rescaled(self._start(every))
            if self._judge.gain_over_the_mean(whole.axes).exceeds(None, _LEAST_T_OF_MAP):
                return whole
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
        return share_a_unit(list(map(self._spread, pair))) and not set(pair) & set(self._dates)

    def _is_map(self, columns: Columns) -> bool:
        """Whether these are two adjacent columns of many values, in one unit."""
        if len(columns) != 2 or abs(columns[0] - columns[1]) != 1 or not self._is_plane(columns):
            return False
        return all(len(np.unique(self._values[:, j])) >= _MAP_LEVELS for j in columns)

    def _start(self, columns: Columns) -> PositionAxes:
        """Put a plane first, if there is one, with one scale; give other columns their spread."""
        numbers = tuple(column for column in columns if column not in self._dates)
        plane = next((pair for pair in pairwise(numbers) if self._is_plane(pair)), ())
        ordered = tuple(dict.fromkeys([*plane, *numbers, *columns]))
        scales = [max(map(self._spread, plane if j in plane else [j])) for j in ordered]
        return PositionAxes(ordered, tuple(scales), 2 if len(numbers) >= 2 else 1)

    def _tried(self, axes: PositionAxes) -> FoundPosition:
        if axes not in self._gains:
            self._gains[axes] = self._judge.gain(axes)
        return FoundPosition(axes, self._gains[axes])

    def _best_of(self, sets: list[Columns]) -> FoundPosition:
        return max((self._tried(self._start(columns)) for columns in sets), key=_share)

    def _rescaled(self, axes: PositionAxes) -> FoundPosition:
        """Find the scale of each axis that does not share the unit of the first."""
        found = self._tried(axes)
        shares_unit = axes.on_sphere or (axes.n_space == 2 and self._is_plane(axes.columns[:2]))
        for axis in range(1 + shares_unit, len(axes.columns)):
            for factor in (1 / _STEP, _STEP):
                before = found
                for _ in range(_MAX_STEPS):
                    scales = list(found.axes.scales)
                    scales[axis] *= factor
                    trial = self._tried(replace(found.axes, scales=tuple(scales)))
                    if _share(trial) <= _share(found):
                        break
                    found = trial
                if found is not before:
                    break
        return found

    def _extended(self, found: FoundPosition, offered: list[int]) -> FoundPosition:
        """Add the one column, such as time beside a place, that gains most, if it gains enough."""
        axes, tried = found.axes, []
        for column in [j for j in dict.fromkeys(offered) if j not in axes.columns][:_SETS_TRIED]:
            columns, scales = (*axes.columns, column), (*axes.scales, self._spread(column))
            longer = replace(axes, columns=columns, scales=scales)
            if not axes.on_sphere:
                longer = self._start(tuple(sorted(columns)) if len(columns) == 3 else columns)
            tried.append(self._rescaled(longer))
        best = max(tried, key=_share, default=found)
        return best if best.gain.exceeds(found.gain, _LEAST_T) else found
