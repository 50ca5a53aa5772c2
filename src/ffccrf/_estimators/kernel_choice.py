"""What ``"auto"`` means for kernels: between the user's columns and the search's axes."""

from itertools import count
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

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
from ffccrf._search.scorer import Candidate, MakeScorer, Space
from ffccrf._search.search import find_kernels, learn_bandwidths
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Axis, Indices

Named = list[tuple[str, GaussianKernel]]


def choose_kernels(
    options: Options,
    data: TrainingTable,
    given: KernelSet,
    coordinates: Coordinates,
    splits: Splits,
    make_scorer: MakeScorer,
) -> KernelSet:
    """Search for kernels, or fill in the given ones' bandwidths, on the distinct rows."""
    graph = Rows(data.table.n_rows, data.groups)
    chooser = _Chooser(
        coordinates,
        graph,
        splits.distinct,
        make_scorer,
        given.backend,
        data.seed,
        runner_of(options),
    )
    if searches(options):
        return KernelSet(chooser.search(), given.backend)
    gaussian = [pair for pair in given.named if isinstance(pair[1], GaussianKernel)]
    filled = dict(chooser.with_bandwidths(gaussian))
    return KernelSet(
        [(name, filled.get(name, kernel)) for name, kernel in given.named], given.backend
    )


class _Chooser(NamedTuple):
    coordinates: Coordinates
    graph: Rows
    rows: Indices | slice
    make_scorer: MakeScorer
    backend: str
    seed: int
    runner: Runner

    def search(self) -> Named:
        coordinates, bases = self.coordinates, self.coordinates.predictions
        # A base model may bear its own column's name; the search expects the base models last.
        columns = [c for c in coordinates.columns_of_kind("number", "time") if c not in bases]
        columns = [c for c in [*columns, *bases] if not np.isinf(coordinates.get(c)).any()]
        axes = [[coordinates.get(column)[self.rows]] for column in columns]
        names = (f"kernel_{i}" for i in count() if f"kernel_{i}" not in bases)
        kernels = []
        for found in find_kernels(self._space(axes), self.make_scorer, self.seed, self.runner):
            kernel = GaussianKernel([columns[axis] for axis in found.axes])
            kernel.set_params(on="residuals" if found.on_residuals else "outputs")
            kernels.append((next(names), self._filled(kernel, found)))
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
            (name, self._filled(kernel, found) if learns_bandwidth(kernel) else kernel)
            for (name, kernel), found in zip(kernels, learned, strict=True)
        ]

    def _space(self, axes: list[Axis]) -> Space:
        return Space(self.graph.take(self.rows), axes, BACKENDS[self.backend])

    def _filled(self, kernel: GaussianKernel, found: Candidate) -> GaussianKernel:
        listed = self.coordinates.in_units(kernel, np.array(found.bandwidths))
        return clone(kernel).set_params(bandwidth=listed[0] if len(listed) == 1 else listed)
