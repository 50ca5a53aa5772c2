"""Running an optimiser on any objective of base weights α and kernel weights β."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from ffccrf._learning.optimizers import OPTIMIZERS, Problem
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats


class Evaluated(Protocol):
    """A sum over rows, and its gradient in the weights. A model may put more beside them."""

    @property
    def value(self) -> float: ...

    @property
    def gradient(self) -> Floats: ...


E = TypeVar("E", bound=Evaluated)


class Schedule(NamedTuple):
    """The user's `optimizer`, `tol` and `max_iter`."""

    optimizer: str | None
    tol: float
    max_iter: int


@dataclass(frozen=True)
class Ascent(Generic[E]):
    weights: Floats
    last: E
    history: Floats  # the objective at the start and after each step
    converged: bool = True
    at_bound: bool = False


def ascend(
    objective: Callable[[Floats], E],
    start: Floats,
    schedule: Schedule,
    runner: Runner,
    *,
    n_bases: int,
    sizes: Floats,
    max_coupling: float,
    unit: Callable[[float], float],
) -> Ascent[E]:
    """Climb from `start`. A kernel that starts at 0 stays there.

    `sizes` make the weights comparable. `unit` maps the first value to the amount of the objective
    that the tolerance is relative to, such as the number of rows.
    """
    if schedule.optimizer is None:
        only = objective(start)
        return Ascent(start, only, np.array([only.value]))
    latest: dict[bytes, E] = {}
    history: list[float] = []
    steps = iter(runner.progress(itertools.count(), "optimiser steps", None))
    next(steps)

    free = start > 0

    def weights_at(logs: Floats) -> Floats:
        weights = np.zeros(len(start))
        weights[free] = np.exp(logs) / sizes[free]
        return weights

    def evaluate(logs: Floats) -> E:
        if (key := logs.tobytes()) not in latest:
            latest.clear()
            latest[key] = objective(weights_at(logs))
        return latest[key]

    def function(logs: Floats) -> tuple[float, Floats]:
        found = evaluate(logs)
        if not history:
            history.append(found.value)
        amount = unit(history[0])
        return found.value / amount, (found.gradient * weights_at(logs))[free] / amount

    def on_step(value: float) -> None:
        history.append(value * unit(history[0]))
        next(steps)

    problem = Problem(function, n_bases, max_coupling, schedule.tol, schedule.max_iter, on_step)
    logs, converged = OPTIMIZERS[schedule.optimizer](problem, np.log((start * sizes)[free]))
    at_bound = problem.excess(logs) > -1e-3
    return Ascent(weights_at(logs), evaluate(logs), np.array(history), converged, at_bound)
