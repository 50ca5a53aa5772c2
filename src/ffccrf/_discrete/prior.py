"""The weights as one vector of comparable numbers, their Gaussian prior, and its maximiser."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import Bounds, minimize

from ffccrf._discrete.weights import ClassWeights
from ffccrf._graph.edges import Edges, edges_among
from ffccrf._graph.rows import Rows
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats

# The prior's standard deviations, for a kernel whose edges sum to 1 at each row. Those of the sum
# of α and of each β keep them finite where the labels can be told apart without error.
TOTAL_ALPHA_SPREAD, BETA_SPREAD = 2.0, 4.0
# Base models agree so much that a few labels cannot rank them, and their plain mean does better.
ALPHA_SPREAD = 0.15
# This holds a learned table near Potts, without which it overfits.
TABLE_SPREAD = 0.5


def size_of(edges: Edges) -> float:
    """Return the mean sum of a row's edges to the others, or 1 if that is mere rounding."""
    sums = edges.product(np.ones(edges.n_rows))
    size = float(np.mean(sums - edges.self_weights))
    return size if size > 1e-6 * sums.mean() else 1.0


def kernel_sizes(rows: Rows) -> Floats:
    """Return each kernel's typical sum of edges at a row, which is 1 if it is normalised."""
    sizes = np.ones(len(rows.geometries))
    for place, geometry in enumerate(rows.geometries):
        if not geometry.normalize and (edges := edges_among(geometry)) is not None:
            sizes[place] = size_of(edges)
    return sizes[[link.geometry for link in rows.links]]


@dataclass(frozen=True)
class Prior:
    """A Gaussian around the base models' geometric mean, with no coupling."""

    n_bases: int
    sizes: Floats  # of each pairwise term
    # The side of the tables, if they are learned.
    n_classes: int | None = None

    @property
    def centre(self) -> ClassWeights:
        return self._filled(1 / self.n_bases, 0.0, 0.0)

    @cached_property
    def curvature(self) -> Floats:
        """The precision matrix of α and β."""
        mean = np.full((self.n_bases, self.n_bases), 1 / self.n_bases)
        of_alpha = (np.eye(self.n_bases) - mean) / ALPHA_SPREAD**2
        of_alpha += 1 / TOTAL_ALPHA_SPREAD**2
        return block_diag(of_alpha, np.diag((self.sizes / BETA_SPREAD) ** 2))

    @property
    def table_precisions(self) -> Floats:
        return np.repeat((self.sizes / TABLE_SPREAD) ** 2, (self.n_classes or 0) ** 2)

    @property
    def lowest(self) -> Floats:
        # A table may also say that a class avoids its like.
        return self.flat(self._filled(0.0, 0.0 if self.n_classes is None else -np.inf, -np.inf))

    @property
    def units(self) -> Floats:
        """How much of each weight moves a logit by about 1."""
        return self.flat(self._filled(0.3, 1.0, 1.0))

    def flat(self, weights: ClassWeights) -> Floats:
        if self.n_classes is None:
            return np.append(weights.alpha, weights.beta)
        tables = self.centre.deviations if weights.deviations is None else weights.deviations
        return np.concatenate([weights.alpha, weights.beta, np.ravel(np.asarray(tables))])

    def weights(self, flat: Floats) -> ClassWeights:
        alpha, beta, tables = np.split(flat, [self.n_bases, self.n_bases + len(self.sizes)])
        if self.n_classes is None:
            return ClassWeights(alpha, beta)
        return ClassWeights(alpha, beta, tables.reshape(len(beta), self.n_classes, self.n_classes))

    def log_density(self, flat: Floats) -> tuple[float, Floats]:
        """Return the logarithm, less a constant, and its gradient."""
        offsets = flat - self.flat(self.centre)
        potts, tables = np.split(offsets, [len(self.curvature)])
        pull = -np.append(self.curvature @ potts, self.table_precisions * tables)
        return 0.5 * float(pull @ offsets), pull

    def _filled(self, alpha: float, beta: float, deviation: float) -> ClassWeights:
        deviations = None
        if self.n_classes is not None:
            deviations = np.multiply.outer(deviation / self.sizes, np.ones((self.n_classes,) * 2))
        return ClassWeights(np.full(self.n_bases, alpha), beta / self.sizes, deviations)


class Stopping(NamedTuple):
    """The user's `tol` and `max_iter`."""

    tol: float
    max_iter: int


class Optimum(NamedTuple):
    weights: ClassWeights
    # The objective for each scored row, without the prior.
    value: float
    n_iter: int
    converged: bool = True


def most_probable(
    objective: Callable[[ClassWeights], tuple[float, ClassWeights]],
    n_rows: int,
    prior: Prior,
    start: ClassWeights,
    stopping: Stopping,
    runner: Runner,
) -> Optimum:
    """Maximise a sum over `n_rows` rows plus the prior's logarithm, by L-BFGS-B."""
    units = prior.units
    steps = iter(runner.progress(itertools.count(), "optimiser steps", None))

    def loss(scaled: Floats) -> tuple[float, Floats]:
        value, gradient = objective(prior.weights(scaled * units))
        belief, pull = prior.log_density(scaled * units)
        return -(value + belief) / n_rows, -(prior.flat(gradient) + pull) * units / n_rows

    result = minimize(
        loss,
        prior.flat(start) / units,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(prior.lowest / units, np.inf),
        callback=lambda _: next(steps),
        options={"maxiter": stopping.max_iter, "gtol": stopping.tol, "ftol": stopping.tol / 10},
    )
    flat = result.x * units
    value = -result.fun - prior.log_density(flat)[0] / n_rows
    # A line search that fails, status 2, has met the rounding of the objective.
    return Optimum(prior.weights(flat), float(value), result.nit, result.status != 1)
