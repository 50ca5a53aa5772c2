"""Projected Newton steps, for concave objectives of a few weights."""

from typing import Protocol

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from ffccrf._support.types import Floats


class Concave(Protocol):
    def value_and_gradient(self, weights: Floats) -> tuple[float, Floats]: ...

    def curvature(self, weights: Floats) -> Floats:
        """Return minus the Hessian."""


def maximize(
    objective: Concave, start: Floats, lowest: Floats, tol: float = 1e-3
) -> tuple[Floats, float]:
    """Return the best weights above `lowest`, and their value. Idle ones end on their bound."""
    weights = start
    value, gradient = objective.value_and_gradient(weights)
    for _ in range(50):
        step = bounded_step(objective.curvature(weights), gradient, weights - lowest)
        promise = gradient @ step
        if promise < tol:
            break
        for length in 0.5 ** np.arange(30):
            trial = np.maximum(weights + length * step, lowest)
            trial_value, trial_gradient = objective.value_and_gradient(trial)
            if trial_value >= value + 0.1 * length * promise:
                break
        else:
            break
        weights, value, gradient = trial, trial_value, trial_gradient
    return weights, value


def bounded_step(curvature: Floats, gradient: Floats, room: Floats) -> Floats:
    """Return the Newton step that lowers no weight by more than its `room`."""
    unit = np.sqrt(np.diag(curvature))
    unit[unit == 0] = 1.0
    root = np.linalg.cholesky(curvature / np.outer(unit, unit) + 1e-9 * np.eye(len(unit)))
    # The quadratic model's maximum above the bounds is a non-negative least-squares fit.
    slack = room * unit
    target = root.T @ slack + solve_triangular(root, gradient / unit, lower=True)
    return (nnls(root.T, target, maxiter=100 * len(unit))[0] - slack) / unit
