"""Ascent in the logarithms of the weights, with the coupling bounded.

Weights are measured here on a scale that the model makes comparable. The coupling is then the
kernels' total over the base models' total.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from ffccrf._support.types import Floats

# How far a log weight may move from its start. A perfect base model would never stop rising.
_RANGE = 25.0
# A soft logarithm is linear below the knee, and never quite 0.
_KNEE, _NIL = 0.3, 1e-9
# How far one run of L-BFGS may raise the log coupling.
_STRIDE = 4.0


@dataclass(frozen=True)
class Problem:
    """`function` maps log weights to a value for each row and its gradient."""

    function: Callable[[Floats], tuple[float, Floats]]
    n_bases: int
    max_coupling: float
    tol: float
    max_iter: int
    on_step: Callable[[float], None]

    def excess(self, logs: Floats) -> float:
        """Return the log of the coupling over its bound."""
        if len(logs) == self.n_bases:
            return -np.inf
        bases, kernels = np.split(logs, [self.n_bases])
        return float(logsumexp(kernels) - logsumexp(bases) - np.log(self.max_coupling))


class Result(NamedTuple):
    logs: Floats
    converged: bool


def gradient_ascent(problem: Problem, start: Floats) -> Result:
    """The paper's Algorithm 1, which leaves the step open: Barzilai–Borwein's, halved to gain."""

    def project(logs: Floats) -> Floats:
        logs = np.clip(logs, start - _RANGE, start + _RANGE)
        for _ in range(20):
            if (excess := problem.excess(logs)) <= 1e-12:
                break
            bases, kernels = np.split(logs, [problem.n_bases])
            normal = np.append(-softmax(bases), softmax(kernels))
            logs = logs - excess * normal / (normal @ normal)
        return logs

    logs, rate = project(start), 1.0
    value, gradient = problem.function(logs)
    for n_steps in range(problem.max_iter + 1):
        if np.abs(project(logs + gradient) - logs).max() <= problem.tol:
            break
        if n_steps == problem.max_iter:
            return Result(logs, False)
        rate = min(rate, 2 / np.abs(gradient).max())
        for _ in range(20):
            trial = project(logs + rate * gradient)
            trial_value, trial_gradient = problem.function(trial)
            if trial_value > value:
                break
            rate /= 2
        else:
            break  # the gain is below the rounding of the objective
        step = trial - logs
        curvature = step @ (gradient - trial_gradient)
        rate = float(step @ step / curvature) if curvature > 0 else 4 * rate
        logs, value, gradient = trial, trial_value, trial_gradient
        problem.on_step(value)
    return Result(logs, True)


def lbfgs(problem: Problem, start: Floats) -> Result:
    """L-BFGS-B on the same gradient, in variables that make the coupling's bound a box."""
    variables = _Variables(problem.n_bases)
    x, bound, steps_left = variables.of(start), _soft_log(problem.max_coupling), problem.max_iter

    def loss(x: Floats) -> tuple[float, Floats]:
        value, gradient = problem.function(variables.logs(x))
        return -value, -variables.gradient(x, gradient)

    x[1] = min(x[1], bound)
    while True:
        # Objectives flatten as α vanishes, and a long step onto that plateau would not return.
        reach = min(x[1] + _STRIDE, bound)
        result = minimize(
            loss,
            x,
            jac=True,
            method="L-BFGS-B",
            bounds=[(x[0] - _RANGE, x[0] + _RANGE), (_NIL, reach), *[(_NIL, _RANGE)] * len(start)],
            callback=lambda intermediate_result: problem.on_step(-intermediate_result.fun),
            options={
                "maxiter": steps_left,
                "gtol": problem.tol,
                "ftol": problem.tol**2,
                "maxcor": 20,
                "maxls": 10,
            },
        )
        x, steps_left = result.x, steps_left - result.nit
        # A line search that fails, status 2, has met the rounding of the objective.
        arrived = result.status != 1 and (reach == bound or x[1] < reach - 1e-3)
        if arrived or steps_left <= 0:
            return Result(variables.logs(x), arrived)


@dataclass(frozen=True)
class _Variables:
    """The log of the total weight; the coupling; each weight's part among those of its kind.

    All but the first are soft logarithms, linear near 0. In plain logarithms, a useless weight
    crawls towards 0 for dozens of steps, and one that gets there too early never comes back.
    """

    n_bases: int

    def of(self, logs: Floats) -> Floats:
        bases, kernels = np.split(np.exp(logs - logsumexp(logs)), [self.n_bases])
        parts = np.concatenate([[kernels.sum() / bases.sum()], *map(_parts, (bases, kernels))])
        return np.append(logsumexp(logs), np.maximum(_soft_log(parts), _NIL))

    def logs(self, x: Floats) -> Floats:
        coupling, bases, kernels = self._unpack(x)
        return x[0] + np.log(np.append(bases, coupling * kernels) / (1 + coupling))

    def gradient(self, x: Floats, in_logs: Floats) -> Floats:
        coupling, bases, kernels = self._unpack(x)
        of_bases, of_kernels = np.split(in_logs, [self.n_bases])
        slopes = [
            [(of_kernels.sum() - coupling * of_bases.sum()) / (1 + coupling) * bool(len(kernels))],
            of_bases - of_bases.sum() * bases,
            of_kernels - of_kernels.sum() * kernels,
        ]
        return np.append(in_logs.sum(), np.concatenate(slopes) / -np.expm1(-x[1:]))

    def _unpack(self, x: Floats) -> tuple[float, Floats, Floats]:
        coupling, bases, kernels = np.split(_KNEE * np.expm1(x[1:]), [1, 1 + self.n_bases])
        return float(coupling[0]), _parts(bases), _parts(kernels)


def _parts(weights: Floats) -> Floats:
    return weights / weights.sum()


def _soft_log(values: Any) -> Any:
    return np.log1p(values / _KNEE)


OPTIMIZERS: dict[str, Callable[[Problem, Floats], Result]] = {
    "lbfgs": lbfgs,
    "gradient_ascent": gradient_ascent,
}
