"""What learning maximises. An objective covers one batch of groups, and batches add up."""

from collections.abc import Callable
from dataclasses import dataclass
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
    n_rows: int = 0


class Objective(Protocol):
    def __call__(self, weights: Floats) -> Evaluation: ...


@dataclass(frozen=True)
class Setting:
    """The options that an objective depends on."""

    objective: str
    neighbors: str
    solver: Solver
    seed: int
    warm_start: bool = False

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
        return Graph.build(self.nodes)

    @cached_property
    def conditionals(self) -> Conditionals:
        return Conditionals.of(self.graph.terms, self.graph.n_weights, self.nodes.labels)

    @cached_property
    def objective(self) -> Objective:
        return OBJECTIVES[self.setting.objective](self)


def conditional_objective(name: str, conditionals: Conditionals) -> Objective:
    """Return pseudo-likelihood, or the squared error of each label given all the others."""

    def leave_one_out(weights: Floats) -> Evaluation:
        error, precision = conditionals.errors(weights)
        slope = 2 * error / precision
        gradient = conditionals.diagonals @ (slope * error) - conditionals.forces @ slope
        misfit = 2 * float(precision @ error**2)
        return Evaluation(-float(error @ error), gradient[:-1], True, misfit, len(error))

    if name == "squared_error":
        return leave_one_out
    return lambda weights: Evaluation(*conditionals.value_and_gradient(weights))


def total(evaluations: list[Evaluation]) -> Evaluation:
    values, gradients, converged, misfits, counts = zip(*evaluations, strict=True)
    gradient = np.sum(gradients, axis=0)
    return Evaluation(sum(values), gradient, all(converged), sum(misfits), sum(counts))


class _Fit:
    """A graph's mean beside its labels, solved from the last solution if the setting allows."""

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
        if self._setting.warm_start:
            self._last[key] = x
        return x, converged


class _Gaussian(_Fit):
    """``−(y − μ)ᵀA (y − μ) + ½ log det A``. With A's diagonal for A in the determinant, its
    gradient is the paper's equation 20."""

    def __init__(self, batch: GroupBatch, log_determinant: LogDeterminant) -> None:
        super().__init__(batch.graph, batch.nodes.labels, batch.setting)
        self._label_forces = batch.conditionals.forces
        self._log_determinant = log_determinant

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
        value, gradient, converged = self._log_determinant(field)
        value, gradient = 0.5 * value - field.weights @ excess, 0.5 * gradient - excess
        return Evaluation(float(value), gradient[: len(weights)], solved and converged)


class _SquaredError(_Fit):
    """``−‖y − μ‖²``, differentiated by one adjoint solve."""

    def __call__(self, weights: Floats) -> Evaluation:
        field = Field(self._graph, weights)
        mean, solved = self._mean(field)
        error = self._y - mean
        reference = dot(error, error / field.stiffness)
        start = np.zeros(len(error))
        adjoint, converged = self._solve("adjoint", field, error.copy(), start, reference)
        forces = [term.force(mean) for term in self._graph.terms]
        gradient = np.array([-2 * dot(adjoint, force) for force in forces])
        # The second part cancels the first-order error of an inexact μ.
        value = -dot(error, error) + field.weights @ gradient
        misfit = 2 * dot(field.diagonal, error**2)
        return Evaluation(value, gradient[: len(weights)], solved and converged, misfit, len(error))


def _likelihood(batch: GroupBatch) -> Objective:
    rng = np.random.default_rng([batch.setting.seed, batch.index])
    return _Gaussian(batch, true_log_determinant(batch.graph, rng))


def _squared_error(batch: GroupBatch) -> Objective:
    """The error of the prediction as `neighbors` will make it."""
    setting, nodes = batch.setting, batch.nodes
    if setting.neighbors == "train":
        return conditional_objective("squared_error", batch.conditionals)
    if setting.neighbors == "batch":
        return _SquaredError(batch.graph, nodes.labels, setting)
    folds = [
        _SquaredError(
            Graph.build(as_new(nodes, fold_trial(nodes.rows, fold))),
            nodes.labels[fold[1]],
            setting,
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
