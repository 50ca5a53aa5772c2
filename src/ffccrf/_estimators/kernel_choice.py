"""What ``"auto"`` means for kernels: between the user's columns and the search's axes."""

from itertools import count
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from ffccrf._base_models.fold_plans import few_folds
from ffccrf._estimators.inputs import Splits, TrainingTable
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.parameters import Options, runner_of, searches
from ffccrf._filters import BACKENDS
from ffccrf._graph.rows import Rows
from ffccrf._kernels.coordinates import Coordinates, refuse_infinities
from ffccrf._kernels.gaussian_kernel import (
    GaussianKernel,
    kernel_axes,
    kernel_points,
    learns_bandwidth,
    numeric_bandwidths,
)
from ffccrf._learning.trials import shares_groups
from ffccrf._position.choice import find_position
from ffccrf._position.nearby_gain import Labels
from ffccrf._search.scorer import Candidate, HeldOut, MakeScorer, Space
from ffccrf._search.search import find_kernels, learn_bandwidths
from ffccrf._support.parallel import Runner
from ffccrf._support.sampling import folds_within, sample_rows
from ffccrf._support.types import Axis, Floats, Indices
from ffccrf._table.positions import Positions

Named = list[tuple[str, GaussianKernel]]

# Place, height and time. A kernel on more axes finds next to no neighbours.
_MAX_KNOWN_AXES = 4
# The position is sought on this many rows. On more, the search's own screen finds it unaided.
_POSITION_ROWS = 5_000


def position_for_kernels(
    data: TrainingTable, splits: Splits, rows: Indices, targets: Floats, blend: Floats
) -> Positions:
    """Return the given position, or else one along which the labels improve on the `blend`.

    `targets` and `blend` belong to the labelled `rows`. The result may have no columns.
    """
    if data.schema.positions is not None:
        return data.schema.positions
    graph = Rows(data.table.n_rows, data.groups)
    some = sample_rows(len(rows), _POSITION_ROWS, data.seed, graph.take(rows).groups)
    rows = rows[some]
    if any(shares_groups(graph, fold) for fold in splits.folds):
        folds = folds_within(few_folds(splits.folds, len(graph)), rows, len(graph))
    else:
        # A new graph has no labels, but the labels within a graph still show what its position is.
        order = np.random.default_rng(data.seed).permutation(len(rows))
        folds = [(np.delete(order, np.s_[k::5]), order[k::5]) for k in range(5)]
    labels = Labels(rows, targets[some], [blend[some]], graph.take(rows).groups, folds)
    found = find_position(data.table, data.schema, labels, data.seed)
    return (found and found.axes.positions) or Positions()


def choose_kernels(
    options: Options,
    data: TrainingTable,
    given: KernelSet,
    coordinates: Coordinates,
    splits: Splits,
    make_scorer: MakeScorer,
    of_bases: Positions | None = None,
    positions: Positions | None = None,
) -> KernelSet:
    """Search for kernels, or fill in the given ones' bandwidths, on the distinct rows.

    The search tries a position in any case: the one along which base models use the labels nearby
    (`of_bases`), or the given `positions`. With neither, it looks for one.
    """
    graph = Rows(data.table.n_rows, data.groups)
    held_out = _held_out(options, data, graph, splits, searches(options) and of_bases is not None)
    chooser = _Chooser(
        coordinates,
        graph,
        held_out,
        splits.distinct,
        make_scorer,
        given.backend,
        data.seed,
        runner_of(options),
    )
    if searches(options):
        positions = of_bases or positions or data.schema.positions
        # The default models have looked already.
        if positions is None and options.estimators is not None:
            positions = position_for_kernels(data, splits, *chooser.base_fit())
        return KernelSet(chooser.search(positions or Positions()), given.backend)
    gaussian = [pair for pair in given.named if isinstance(pair[1], GaussianKernel)]
    filled = dict(chooser.with_bandwidths(gaussian))
    return KernelSet(
        [(name, filled.get(name, kernel)) for name, kernel in given.named], given.backend
    )


def _held_out(
    options: Options, data: TrainingTable, graph: Rows, splits: Splits, bases_see_labels: bool
) -> HeldOut | None:
    """Return the folds, unless predicting each row from all the others is a fair test.

    It is not if the folds say that a new row lies further from the labels than an old one. Nor is
    it beside base models that use the labels nearby: a kernel would gain by seeing one fold more.
    """
    # Shuffled folds may keep repeated rows together, but only one of those is searched.
    is_random = splits.shuffled or (isinstance(options.cv, Integral) and data.fold_groups is None)
    if (is_random and not bases_see_labels) or options.neighbors == "batch":
        return None
    if not any(shares_groups(graph, fold) for fold in splits.folds):
        return None  # kernels can only join the rows of a new graph to each other
    return HeldOut.of(few_folds(splits.folds, len(graph)), len(graph), splits.sets)


class _Chooser(NamedTuple):
    coordinates: Coordinates
    graph: Rows
    held_out: HeldOut | None
    rows: Indices | slice
    make_scorer: MakeScorer
    backend: str
    seed: int
    runner: Runner

    def base_fit(self) -> tuple[Indices, Floats, Floats]:
        """Return some rows, their targets, and what the base models alone predict for them."""
        space, rows = self._space([]), np.arange(len(self.graph))[self.rows]
        some = sample_rows(len(rows), _POSITION_ROWS, self.seed, space.rows.groups)
        scorer = self.make_scorer(space.take(some), some)
        targets = scorer.targets[scorer.scored]
        return rows[some][scorer.scored], targets, targets - scorer.errors(scorer.base)

    def search(self, positions: Positions) -> Named:
        coordinates, bases = self.coordinates, self.coordinates.predictions
        latlon = positions.latlon
        # A base model may bear its own column's name; the search expects the base models last.
        columns = [c for c in coordinates.searchable() if c not in (*bases, *(latlon or ()))]
        columns = [c for c in [*columns, *bases] if not np.isinf(coordinates.get(c)).any()]
        values = {c: coordinates.get(c)[self.rows] for c in [*(latlon or ()), *columns]}
        # The sphere, if there is one, is the first axis.
        axes, first = kernel_axes(GaussianKernel(columns, latlon=latlon), values), bool(latlon)
        place, time = (
            tuple(first + columns.index(c) for c in listed if c in columns)
            for listed in (positions.space, positions.time)
        )
        place = (0,) * first + place
        known = [s for s in dict.fromkeys([place, place + time]) if len(s) <= _MAX_KNOWN_AXES]
        names = (f"kernel_{i}" for i in count() if f"kernel_{i}" not in bases)
        space, kernels = self._space(axes), []
        for found in find_kernels(space, self.make_scorer, self.seed, self.runner, known):
            pairs = list(zip(found.axes, found.bandwidths, strict=True))
            used, widths = zip(*sorted(pairs, key=lambda pair: pair[0] >= first), strict=True)
            kernel = GaussianKernel(
                [columns[axis - first] for axis in used if axis >= first] or None,
                latlon=latlon if used[0] < first else None,
                on="residuals" if found.on_residuals else "outputs",
            )
            kernels.append((next(names), self._filled(kernel, widths)))
        return kernels

    def with_bandwidths(self, kernels: Named) -> Named:
        values = self.coordinates.read(kernels)
        refuse_infinities(values)
        if not any(learns_bandwidth(kernel) for _, kernel in kernels):
            return kernels
        values = {column: numbers[self.rows] for column, numbers in values.items()}
        axes: list[Axis] = []
        candidates = []
        for _, kernel in kernels:
            if kernel.precision is None:
                own = kernel_axes(kernel, values)
                widths = [] if learns_bandwidth(kernel) else numeric_bandwidths(kernel).tolist()
            else:
                own = [[np.asarray(c, float)] for c in kernel_points(kernel, values, None).columns]
                widths = [1.0] * len(own)
            places = tuple(range(len(axes), len(axes) + len(own)))
            on_residuals = kernel.on == "residuals"
            candidates.append(Candidate(places, tuple(widths), on_residuals, kernel.normalize))
            axes += own
        space = self._space(axes)
        learned = learn_bandwidths(space, self.make_scorer, candidates, self.seed, self.runner)
        return [
            (name, self._filled(kernel, found.bandwidths) if learns_bandwidth(kernel) else kernel)
            for (name, kernel), found in zip(kernels, learned, strict=True)
        ]

    def _space(self, axes: list[Axis]) -> Space:
        held_out = self.held_out and self.held_out.take(self.rows)
        return Space(self.graph.take(self.rows), axes, BACKENDS[self.backend], held_out)

    def _filled(self, kernel: GaussianKernel, bandwidths: tuple[float, ...]) -> GaussianKernel:
        listed = self.coordinates.in_units(kernel, np.array(bandwidths))
        return clone(kernel).set_params(bandwidth=listed[0] if len(listed) == 1 else listed)
