"""Which columns say where a row is: those along which held-out rows gain from the labels nearby."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ffccrf._base_models.nearby_gain import Gain, NearbyGain
from ffccrf._base_models.neighbours import PositionAxes
from ffccrf._estimators.inputs import TrainingTable
from ffccrf._filters.bandwidths import spreads_of
from ffccrf._graph.rows import Rows
from ffccrf._learning.trials import shares_groups
from ffccrf._search.scorer import SCORED_ROWS, HeldOut
from ffccrf._search.screening import Columns, Screen, share_a_unit
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Fold
from ffccrf._table.positions import Positions

# Fewer rows than this cannot tell a position from chance.
_MIN_ROWS = 30
# Sets of columns that get a search for neighbours, a second screening, or a first.
_SETS_TRIED, _SETS_REMEMBERED, _SETS_SCREENED = 3, 40, 400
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
    data: TrainingTable,
    folds: list[Fold],
    targets: Floats,
    baselines: list[Floats],
    shuffled: bool = False,
) -> FoundPositions | None:
    """Return the given positions with a scale for each axis, or else search for some.

    `targets` are (n,) or (n, c). `baselines` are out-of-fold predictions of them by models that see
    no other row's label, the plainest first. A position must improve on their best blend.
    The `folds` hold each row out once; if they are `shuffled`, the search is a little quicker.
    """
    if not any(shares_groups(Rows(data.table.n_rows, data.groups), fold) for fold in folds):
        return None  # a new graph has no labels
    finder = _Finder(data, folds, targets, baselines, shuffled)
    given = data.schema.positions
    if given is None and data.table.n_rows < _MIN_ROWS:
        return None
    found = finder.search() if given is None else finder.complete(given)
    return found and found._replace(axes=finder.named(found.axes))


def _share(found: FoundPositions) -> float:
    return found.gain.share


class _Finder:
    """Here a column is a place among the numbers and dates that vary."""

    def __init__(
        self,
        data: TrainingTable,
        folds: list[Fold],
        targets: Floats,
        baselines: list[Floats],
        shuffled: bool,
    ) -> None:
        table = self._table = data.table
        usable = table.features(without=data.schema.group_position)
        self._places = [j for j in usable if table.kind(j) != "text" and table.varies(j)]
        self._has_text = any(table.kind(j) == "text" and table.varies(j) for j in usable)
        self._values = table.matrix(self._places, "The default base model")
        self._dates = [i for i, j in enumerate(self._places) if table.kind(j) == "time"]
        self._judge = NearbyGain(self._values, data.groups, folds, targets, baselines)
        rows = sample_rows(table.n_rows, SCORED_ROWS, data.seed, data.groups)
        groups = None if data.groups is None else data.groups[rows]
        apart = None if shuffled else HeldOut.of(folds, table.n_rows).fold_of[rows]
        self._screened = list(self._values[rows].T), targets[rows], groups, apart
        self._plain_errors = (targets - (baselines[0] if baselines else targets.mean(axis=0)))[rows]
        self._errors = self._judge.errors[rows]
        self._spreads: dict[int, float] = {}
        self._gains: dict[PositionAxes, Gain] = {}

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
        screen = Screen(*self._screened)
        ranked = screen.ranked(screen.singles_and_pairs(self._errors), self._plain_errors)
        maps = screen.maps([s for s in ranked[:_SETS_SCREENED] if not set(s) & set(self._dates)])
        by_error = screen.ranked(ranked[:_SETS_REMEMBERED], self._errors)
        tried = [
            self._tried(self._start(columns))
            for columns in dict.fromkeys([*ranked[:_SETS_TRIED], *by_error[:_SETS_TRIED]])
        ]
        best = self._rescaled(max(tried, key=_share))
        found, least_t = self._extended(best, self._offers(screen, best)), _LEAST_T
        if maps:
            # Under folds by station a map shows only together with time, so it is extended first.
            plane = max((self._tried(self._start(pair)) for pair in maps), key=_share)
            mapped = self._extended(plane, [*found.axes.columns, *self._offers(screen, plane)])
            if _MAP_PREFERENCE * _share(mapped) >= _share(found):
                found, least_t = mapped, _LEAST_T_OF_MAP
        if found.gain.exceeds(None, _LEAST_SHARE, least_t):
            return found
        # Where a table holds nothing but a position, trees come close, but draw a map of blocks.
        if len(self._places) <= 2 + len(self._dates[:1]) and not self._has_text:
            whole = self._rescaled(self._tried(self._start(tuple(range(len(self._places))))))
            is_told = self._judge.beats_the_mean(whole.axes, _LEAST_SHARE, _LEAST_T_OF_MAP)
            return whole if is_told else None
        return None

    def _offers(self, screen: Screen, found: FoundPositions) -> list[int]:
        """Return the columns that are likeliest to be one more axis."""
        have = found.axes.columns
        longer = [(*have, j) for j in range(len(self._places)) if j not in have]
        likely = screen.ranked(longer[:_SETS_SCREENED], self._errors)
        return [*self._dates, *(columns[-1] for columns in likely[:1])]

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
        return share_a_unit(*map(self._spread, pair)) and not set(pair) & set(self._dates)

    def _start(self, columns: Columns) -> PositionAxes:
        """Put a plane first, if there is one, with one scale; give other columns their spread."""
        numbers = tuple(column for column in columns if column not in self._dates)
        plane = next((pair for pair in pairwise(numbers) if self._is_plane(pair)), ())
        ordered = tuple(dict.fromkeys([*plane, *numbers, *columns]))
        scales = [max(map(self._spread, plane if j in plane else [j])) for j in ordered]
        return PositionAxes(ordered, tuple(scales), 2 if len(numbers) >= 2 else 1)

    def _tried(self, axes: PositionAxes) -> FoundPositions:
        if axes not in self._gains:
            self._gains[axes] = self._judge.gain(axes)
        return FoundPositions(axes, self._gains[axes])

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
                    if _share(trial) <= _share(found):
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
        best = max(tried, key=_share, default=found)
        return best if best.gain.exceeds(found.gain, _LEAST_SHARE, _LEAST_T) else found
