"""Solving ``A μ = b``: the paper's equation 8, as it stands or with conjugate-gradient steps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ffccrf._gaussian.coarse import can_coarsen, coarse_level, has_coarse_space
from ffccrf._gaussian.field import Field
from ffccrf._linalg.conjugate_gradients import Iteration
from ffccrf._support.types import Floats

# The mean does not need A's true diagonal, which costs about as much as building a filter. Above
# this many rows the stiffness preconditions the first steps instead.
_TRUE_DIAGONAL_ROWS = 50_000


class Solution(NamedTuple):
    x: Floats
    n_steps: int
    converged: bool


@dataclass(frozen=True)
class Solver:
    """Iterates until ``‖b − A x‖``, weighted by A's inverse diagonal, falls by `tol`."""

    method: str = "cg"
    tol: float = 1e-4
    max_iter: int = 1000

    def mean(self, field: Field) -> Solution:
        return self.solve(field, field.rhs(), field.base_mean())

    def solve(
        self, field: Field, rhs: Floats, start: Floats, reference: float | None = None
    ) -> Solution:
        """Solve ``A x = rhs``, overwriting `rhs` and `start`.

        `tol` is relative to the first residual, or to `reference`, a squared norm, for a start
        that is already close.
        """
        if not field.couplings:
            return Solution(rhs / field.stiffness, 0, True)
        cheap = self.method == "cg" and field.graph.n_rows > _TRUE_DIAGONAL_ROWS
        state = Iteration(field, rhs, start, field.stiffness if cheap else field.majorant)
        groups = field.graph.groups if reference is None else None
        goals = None
        if groups is not None and np.ptp(groups):
            goals = np.maximum(self.tol**2 * state.errors_by(groups), state.rounding)
        goal = max(self.tol**2 * (state.error if reference is None else reference), state.rounding)
        converged = self._reach(goal, field, state)
        # Groups share their steps, and one with small residuals must not hide behind the others.
        while converged and groups is not None and goals is not None and goal > state.rounding:
            errors = state.errors_by(groups)
            late = errors > goals
            if not late.any():
                break
            goal = max(0.5 * state.error * np.min(goals[late] / errors[late]), state.rounding)
            converged = self._reach(goal, field, state)
        return Solution(state.x, state.n_steps, converged)

    def _reach(self, goal: float, field: Field, state: Iteration) -> bool:
        if self.method == "jacobi":
            state.jacobi(goal, self.max_iter)
        else:
            if not has_coarse_space(field.graph):
                state.conjugate_gradients(goal, self.max_iter, impatient=can_coarsen(field.graph))
            if state.error > goal and state.n_steps < self.max_iter:
                state.precondition(field.majorant)
                state.conjugate_gradients(goal, self.max_iter, coarse_level(field))
        return state.error <= goal
