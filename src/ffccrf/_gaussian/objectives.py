"""What learning maximises. An objective covers one batch of groups, and batches add up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ffccrf._gaussian.conditionals import Conditionals
from ffccrf._gaussian.field import Field, Graph
from ffccrf._gaussian.held_out import as_new
from ffccrf._gaussian.log_determinant import (
    LogDeterminant,
    diagonal_log_determinant,
    true_log_determinant,
)
from ffccrf._gaussian.mean import Solver
from ffccrf._gaussian.nodes import Nodes
from ffccrf._learning.trials import fold_trial
from ffccrf._linalg._vector_ops import dot
from ffccrf._support.types import Floats, Fold


class Evaluation(NamedTuple):
    value: float
    gradient: Floats  # in the weights themselves, α then β
    converged: bool = True
    # For squared error, which leaves the weights' scale open: Σ 2 A_ii (y − μ)_i², and its rows.
    misfit: float = 0.0
    n_rows: float = 0
    # Whether the estimate of the log-determinant settled, within its own limit of steps.
    estimated: bool = True


class Objective(Protocol):
    def __call__(self, weights: Floats) -> Evaluation: ...


@dataclass(frozen=True)
class Setting:
    """The options that an objective depends on."""

    objective: str
    neighbors: str
    solver: Solver
    seed: int

    @property
    def needs_only_conditionals(self) -> bool:
        leave_one_out = (self.objective, self.neighbors) == ("squared_error", "train")
        return leave_one_out or self.objective == "pseudo_likelihood"

    @property
    def needs_folds(self) -> bool:
        return (self.objective, self.neighbors) == ("squared_error", "all")


@dataclass
class GroupBatch:
    """Whole groups of training rows; `folds` are numbered within them."""

    nodes: Nodes
    folds: list[Fold]
    setting: Setting
    index: int = 0

    @cached_property
    def graph(self) -> Graph:
        return Graph.build(self.nodes, counts=self.nodes.counts)

    @cached_property
    def conditionals(self) -> Conditionals:
        graph, nodes = self.graph, self.nodes
        return Conditionals.of(graph.terms, graph.n_weights, nodes.labels, counts=nodes.counts)

    @cached_property
    def objective(self) -> Objective:
        return OBJECTIVES[self.setting.objective](self)


def conditional_objective(name: str, conditionals: Conditionals) -> Objective:
    """Return pseudo-likelihood, or the squared error of each label given all the others."""

    def leave_one_out(weights: Floats) -> Evaluation:
        error, precision = conditionals.errors(weights)
        counted = conditionals.counted(error)
        slope = 2 * counted / precision
        gradient = conditionals.diagonals @ (slope * error) - conditionals.forces @ slope
        misfit = 2 * float(precision @ (counted * error))
        size = conditionals.n_observations
        return Evaluation(-float(counted @ error), gradient[:-1], True, misfit, size)

    if name == "squared_error":
        return leave_one_out
    return lambda weights: Evaluation(*conditionals.value_and_gradient(weights))


def total(evaluations: list[Evaluation]) -> Evaluation:
    values, gradients, converged, misfits, counts, estimated = zip(*evaluations, strict=True)
    gradient = np.sum(gradients, axis=0)
    return Evaluation(
        sum(values), gradient, all(converged), sum(misfits), sum(counts), all(estimated)
    )


class _Fit:
    """A graph's mean beside its labels, solved from the last solution."""

    def __init__(self, graph: Graph, y: Floats, setting: Setting) -> None:
        self._graph, self._y, self._setting = graph, y, setting
        self._last: dict[str, Floats] = {}

    def _mean(self, field: Field) -> tuple[Floats, bool]:
        start = field.base_mean()
        reference = dot(field.stiffness, (self._y - start) ** 2)
        return self._solve("mean", field, field.rhs(), start, reference)

    def _solve(
        self, key: str, field: Field, rhs: Floats, start: Floats, reference: float
    ) -> tuple[Floats, bool]:
        solver = self._setting.solver
        x, _, converged = solver.solve(field, rhs, self._last.get(key, start), reference)
        self._last[key] = x
        return x, converged


class _Gaussian(_Fit):
    """``−(y − μ)ᵀA (y − μ) + ½ log det A``. With A's diagonal for A in the determinant, its
    gradient is the paper's equation 20."""

    def __init__(self, batch: GroupBatch, log_determinant: LogDeterminant) -> None:
        super().__init__(batch.graph, batch.nodes.labels, batch.setting)
        self._label_forces = batch.conditionals.forces
        self._log_determinant = log_determinant
        # A label that counts in part gives up the rest of its density given the others.
        counts = batch.nodes.counts
        self._forgone = None if counts is None else replace(batch.conditionals, counts=1 - counts)

    def __call__(self, weights: Floats) -> Evaluation:
        field = Field(self._graph, weights)
        mean, solved = self._mean(field)
        error = self._y - mean
        # Each term's energy at y less that at μ. In this form an inexact μ errs to second order.
        excess = np.array(
            [
                dot(error, at_labels + term.force(mean))
                for term, at_labels in zip(self._graph.terms, self._label_forces, strict=False)
            ]
        )
        value, gradient, estimated = self._log_determinant(field)
        value, gradient = 0.5 * value - field.weights @ excess, 0.5 * gradient - excess
        gradient = gradient[: len(weights)]
        if self._forgone is not None:
            forgone, slope = self._forgone.value_and_gradient(weights)
            value, gradient = value - forgone, gradient - slope
        return Evaluation(float(value), gradient, solved, estimated=estimated)


class _SquaredError(_Fit):
    """``−‖y − μ‖²``, differentiated by one adjoint solve. Each row weighs as its label counts."""

    def __init__(self, graph: Graph, nodes: Nodes, setting: Setting, *, is_counted: bool) -> None:
        """`is_counted` says whether the graph's terms hold the counts already."""
        super().__init__(graph, nodes.labels, setting)
        self._counts = np.ones(len(nodes)) if nodes.counts is None else nodes.counts
        self._misfit_counts = self._counts if is_counted else self._counts**2

    def __call__(self, weights: Floats) -> Evaluation:
        field = Field(self._graph, weights)
        mean, solved = self._mean(field)
        error = self._y - mean
        counted = self._counts * error
        reference = dot(counted, counted / field.stiffness)
        start = np.zeros(len(error))
        adjoint, converged = self._solve("adjoint", field, counted.copy(), start, reference)
        forces = [term.force(mean) for term in self._graph.terms]
        gradient = np.array([-2 * dot(adjoint, force) for force in forces])
        # The second part cancels the first-order error of an inexact μ.
        value = -dot(counted, error) + field.weights @ gradient
        misfit = 2 * dot(field.diagonal, self._misfit_counts * error**2)
        size = float(self._counts.sum())
        return Evaluation(value, gradient[: len(weights)], solved and converged, misfit, size)


def _likelihood(batch: GroupBatch) -> Objective:
    rng = np.random.default_rng([batch.setting.seed, batch.index])
    return _Gaussian(batch, true_log_determinant(batch.graph, rng))


def _squared_error(batch: GroupBatch) -> Objective:
    """The error of the prediction as `neighbors` will make it."""
    setting, nodes = batch.setting, batch.nodes
    if setting.neighbors == "train":
        return conditional_objective("squared_error", batch.conditionals)
    if setting.neighbors == "batch":
        return _SquaredError(batch.graph, nodes, setting, is_counted=True)
    folds = [
        _SquaredError(
            Graph.build(as_new(nodes, fold_trial(nodes.rows, fold))),
            nodes.take(fold[1]),
            setting,
            is_counted=False,
        )
        for fold in batch.folds
    ]
    # A splitter need not hold out any row of this batch.
    return lambda weights: total([Evaluation(0.0, 0 * weights), *(f(weights) for f in folds)])


OBJECTIVES: dict[str, Callable[[GroupBatch], Objective]] = {
    "mean_field": lambda batch: _Gaussian(batch, diagonal_log_determinant),
    "pseudo_likelihood": lambda batch: conditional_objective(
        "pseudo_likelihood", batch.conditionals
    ),
    "likelihood": _likelihood,
    "squared_error": _squared_error,
}
