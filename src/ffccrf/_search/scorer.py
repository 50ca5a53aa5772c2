"""What the search asks of a model: how well does it fit with these kernels?"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ffccrf._filters import Backend
from ffccrf._filters.bandwidths import bandwidth_for, scaled_points, spreads_of
from ffccrf._graph.rows import Geometry, Rows
from ffccrf._learning.newton import Concave, maximize
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Axis, Floats, Fold, Indices, Mask, Selection

# Scores are sums over at most this many rows, however many the filters hold.
SCORED_ROWS = 30_000


@dataclass(frozen=True)
class Candidate:
    """A kernel on some of a list of axes."""

    axes: tuple[int, ...]
    bandwidths: tuple[float, ...]
    on_residuals: bool = False
    normalize: bool = True

    def widened(self, factors: float | Floats) -> "Candidate":
        return replace(self, bandwidths=tuple(np.multiply(self.bandwidths, factors).tolist()))

    def both_ways(self) -> list["Candidate"]:
        return [replace(self, on_residuals=on) for on in (False, True)]


class Model(NamedTuple):
    kernels: tuple[Candidate, ...]
    weights: Floats  # α, then β
    value: float


class HeldOut(NamedTuple):
    """Whose labels a row may be predicted from: those that its own fold trains on."""

    fold_of: Indices
    trains: Mask  # (rows, folds)
    # The rows of a set, such as a station, err together, and count as one in a test of a gain.
    sets: Indices

    @classmethod
    def of(cls, folds: list[Fold], n_rows: int, sets: Indices | None = None) -> "HeldOut":
        """The `folds` must hold each row out once."""
        fold_of, trains = np.empty(n_rows, np.intp), np.zeros((n_rows, len(folds)), bool)
        for index, (train, test) in enumerate(folds):
            fold_of[test], trains[train, index] = index, True
        return cls(fold_of, trains, np.arange(n_rows) if sets is None else sets)

    def take(self, rows: Selection) -> "HeldOut":
        return HeldOut(self.fold_of[rows], self.trains[rows], self.sets[rows])

    def sums(self, product: Callable[[Floats], Floats], values: Floats) -> Floats:
        """Apply a kernel's `product` to values (n, c), for each row over those that it may see."""
        n_rows = len(values)
        by_fold = self.trains[:, :, None] * values[:, None, :]
        sums = product(by_fold.reshape(n_rows, -1)).reshape(by_fold.shape)
        return sums[np.arange(n_rows), self.fold_of]


@dataclass(frozen=True)
class Space:
    """The rows that are searched, and the axes that kernels may use.

    Without `held_out`, each row may be predicted from all the others.
    """

    rows: Rows
    axes: list[Axis]
    backend: Backend
    held_out: HeldOut | None = None

    def take(self, rows: Selection) -> "Space":
        axes = [[part[rows] for part in axis] for axis in self.axes]
        held_out = self.held_out and self.held_out.take(rows)
        return Space(self.rows.take(rows), axes, self.backend, held_out)

    @cached_property
    def spreads(self) -> Floats:
        return spreads_of(self.axes)

    def typical(self, axes: tuple[int, ...], neighbours: float) -> Candidate:
        groups = self.rows.groups
        size = len(self.rows) / (1 if groups is None else np.count_nonzero(np.bincount(groups)))
        chosen = [self.axes[axis] for axis in axes]
        widths = bandwidth_for(neighbours, chosen, self.spreads[list(axes)], size)
        return Candidate(axes, tuple(widths.tolist()))

    def geometry(self, kernel: Candidate) -> Geometry:
        axes = [self.axes[axis] for axis in kernel.axes]
        points = scaled_points(axes, np.array(kernel.bandwidths), self.rows.groups)
        return Geometry(points, self.backend.for_search(len(axes)), kernel.normalize)


class Scorer(ABC):
    """Fits a model with sets of candidates, by a concave log-likelihood of the `scored` rows.

    `targets` are the labels as numbers, (n,) or (n, c).
    """

    def __init__(self, space: Space, targets: Floats) -> None:
        self.space, self.targets = space, targets
        self.scored = sample_rows(len(space.rows), SCORED_ROWS)

    @property
    @abstractmethod
    def plain_weights(self) -> Floats:
        """A positive start for the base models' weights."""

    @abstractmethod
    def objective(self, kernels: tuple[Candidate, ...]) -> Concave:
        """Return the score as a function of α and of these kernels' β."""

    @abstractmethod
    def errors(self, model: Model) -> Floats:
        """Return the scored targets, each less its prediction from all the others."""

    @cached_property
    def base(self) -> Model:
        return self._fit((), self.plain_weights)

    def with_kernels(self, model: Model, extra: Iterable[Candidate]) -> Model:
        """Return `model` refitted with more kernels."""
        kernels = tuple(dict.fromkeys([*model.kernels, *extra]))
        return self._fit(kernels, np.pad(model.weights, (0, len(kernels) - len(model.kernels))))

    def pruned(self, model: Model, least_gain: float, most: int) -> Model:
        """Drop the kernel that earns least, until each earns `least_gain` and few are left."""
        n_bases = len(self.plain_weights)
        while model.kernels:
            keep = model.weights > 0
            if keep.all():
                # What the score would lose were a weight 0 and the others refitted.
                curvature = self.objective(model.kernels).curvature(model.weights)
                curvature *= np.outer(model.weights, model.weights)
                # Two terms may be equal. The jitter keeps that invertible, and leaves them no gain.
                inverse = np.linalg.inv(curvature + np.diag(1e-6 + 1e-12 * curvature.diagonal()))
                gains = 0.5 / np.diag(inverse)[n_bases:]
                if gains.min() >= least_gain and len(gains) <= most:
                    break
                keep[n_bases + gains.argmin()] = False
            kept = zip(model.kernels, keep[n_bases:], strict=True)
            model = self._fit(tuple(kernel for kernel, stays in kept if stays), model.weights[keep])
        return model

    def _fit(self, kernels: tuple[Candidate, ...], start: Floats) -> Model:
        lowest = np.append(1e-4 * self.plain_weights, np.zeros(len(kernels)))
        return Model(kernels, *maximize(self.objective(kernels), start, lowest, tol=0.02))


# Makes the scorer of a space that holds the given selection of the model's rows.
MakeScorer = Callable[[Space, Selection], Scorer]
