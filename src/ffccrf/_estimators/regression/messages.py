"""The warnings of solvers and optimisers, raised where the user called and never on a worker."""

from sklearn.exceptions import ConvergenceWarning

from ffccrf._estimators.regression.settings import RegressionOptions
from ffccrf._gaussian.weights import MEAN_FIELD_COUPLING, Learned
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Column


def warn_of_learning(learned: Learned, options: RegressionOptions) -> None:
    if not learned.solved:
        # Learning solves to the finer of these, so raising the other does nothing.
        limits = {"solver_tol": options.solver_tol, "tol": options.tol / 10}
        finer = [name for name, limit in limits.items() if limit == min(limits.values())]
        _warn(_solver_message(options, " and ".join(finer)))
    if not learned.estimated:
        _warn(
            "The field is too stiff for the likelihood's log-determinant to settle, so the weights "
            "may be off. Use objective='pseudo_likelihood' or 'squared_error'."
        )
    if not learned.converged:
        _warn(f"The optimiser stopped at max_iter={options.max_iter}. Raise max_iter or tol.")


def warn_of_coupling(ratio: float) -> None:
    _warn(
        f"The mean-field objective drove the coupling to its bound of {MEAN_FIELD_COUPLING:g}, "
        f"and the held-out error is {ratio**0.5 - 1:.0%} higher than it need be. Try "
        "objective='likelihood', 'pseudo_likelihood' or 'squared_error'."
    )


def warn_of_future(column: Column) -> None:
    warn_user(
        f"Most of these rows are later, in column {column!r}, than all training rows, but no fold "
        "held out the future, so the intervals may be too narrow. Sort the training rows by time, "
        "and fit with cv=TimeSeriesSplit()."
    )


def warn_of_prediction(options: RegressionOptions) -> None:
    _warn(_solver_message(options, "solver_tol"))


def _solver_message(options: RegressionOptions, tolerance: str) -> str:
    other = ", or use solver='cg'" if options.solver == "jacobi" else ""
    return (
        "The solver stopped short of its tolerance within "
        f"solver_max_iter={options.solver_max_iter}. Raise solver_max_iter or {tolerance}{other}."
    )


def _warn(message: str) -> None:
    warn_user(message, ConvergenceWarning)
