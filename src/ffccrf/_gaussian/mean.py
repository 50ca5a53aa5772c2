"""Solving ``A μ = b``: the paper's equation 8, as it stands or with conjugate-gradient steps."""

from dataclasses import dataclass
from typing import NamedTuple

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
        state = Iteration(field, rhs, start, field.stiffness if cheap else field.diagonal)
        goal = max(self.tol**2 * (state.error if reference is None else reference), state.rounding)
        if self.method == "jacobi":
            state.jacobi(goal, self.max_iter, damping=2 / field.spectral_bound)
        else:
            if not has_coarse_space(field.graph):
                state.conjugate_gradients(goal, self.max_iter, impatient=can_coarsen(field.graph))
            if state.error > goal and state.n_steps < self.max_iter:
                state.precondition(field.diagonal)
                state.conjugate_gradients(goal, self.max_iter, coarse_level(field))
        return Solution(state.x, state.n_steps, state.error <= goal)
