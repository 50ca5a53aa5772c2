"""The regressor's own parameters: their checks, and what they ask of the field."""

from numbers import Integral
from typing import Any, Protocol

import numpy as np
from sklearn.utils import check_scalar

from ffccrf._estimators.parameters import (
    Options,
    check_choice,
    check_parts,
    check_shared,
    check_tolerance,
    initial_weights,
    searches,
)
from ffccrf._estimators.regression.transform import check_transformer
from ffccrf._gaussian.mean import Solver
from ffccrf._gaussian.objectives import OBJECTIVES, Setting
from ffccrf._gaussian.posterior import Request
from ffccrf._learning.optimizers import OPTIMIZERS
from ffccrf._support.types import Floats
from ffccrf._table.table import Table

# No part may bear these names. A parameter that is added must not join them: programs may
# already have a part of its name.
RESERVED_NAMES = (
    *("estimators", "kernels", "group_column", "neighbors", "objective", "optimizer", "solver"),
    *("variance", "backend", "cv", "alpha_init", "beta_init", "tol", "max_iter", "solver_tol"),
    *("solver_max_iter", "n_jobs", "random_state", "verbose"),
)


class RegressionOptions(Options, Protocol):
    objective: Any
    optimizer: Any
    solver: Any
    variance: Any
    transformer: Any
    alpha_init: Any
    beta_init: Any
    solver_tol: float
    solver_max_iter: int


def check_values(options: RegressionOptions) -> None:
    check_shared(options)
    check_choice("objective", options.objective, OBJECTIVES)
    check_choice("optimizer", options.optimizer, (*OPTIMIZERS, None))
    check_choice("solver", options.solver, ("cg", "jacobi"))
    check_choice("variance", options.variance, ("calibrated", "marginal", "mean_field"))
    check_transformer(options.transformer)
    check_tolerance("solver_tol", options.solver_tol)
    check_scalar(options.solver_max_iter, "solver_max_iter", Integral, min_val=1)


def check_lists(options: RegressionOptions, table: Table) -> None:
    check_parts(options, table, None, RESERVED_NAMES)
    automatic, kernels = searches(options), options.kernels
    if automatic and np.ndim(options.beta_init):
        raise ValueError(
            "beta_init lists weights, but kernels='auto' has no fixed list. Give one number, or "
            "list the kernels."
        )
    is_moot = (options.objective, options.neighbors) == ("squared_error", "batch")
    targets = set() if automatic else {getattr(kernel, "on", None) for _, kernel in kernels}
    if is_moot and options.optimizer and targets == {"residuals"}:
        raise ValueError(
            "With neighbors='batch', kernels on residuals alone do not move the mean, so "
            "objective='squared_error' cannot learn them. Use objective='likelihood', "
            "on='outputs' or neighbors='all'."
        )


def learning_setting(options: RegressionOptions, seed: int) -> Setting:
    # The gradient errs as much as the mean does, so its solves must be finer than `tol`.
    solver = _solver(options, min(options.solver_tol, options.tol / 10))
    return Setting(options.objective, options.neighbors, solver, seed)


def mean_request(options: RegressionOptions, weights: Floats, seed: int) -> Request:
    return Request(
        weights, _solver(options, options.solver_tol), options.neighbors != "train", seed
    )


def _solver(options: RegressionOptions, tol: float) -> Solver:
    # NumPy's narrow scalars would overflow.
    return Solver(options.solver, float(tol), int(options.solver_max_iter))


def initial_alpha(options: RegressionOptions, count: int) -> Floats:
    """Three values serve the first three default models, whichever others join them."""
    given = options.alpha_init
    if options.estimators is None and np.shape(given) == (3,):
        listed = initial_weights("alpha_init", given, 3)
        return np.append(listed, np.full(count - 3, listed.mean()))
    return initial_weights("alpha_init", given, count)
