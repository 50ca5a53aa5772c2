"""The warnings of solvers and optimisers, raised where the user called and never on a worker."""

from sklearn.exceptions import ConvergenceWarning

from ffccrf._estimators.regression.settings import RegressionOptions
from ffccrf._gaussian.weights import MEAN_FIELD_COUPLING, Learned
from ffccrf._support.messages import warn_user


def warn_of_learning(learned: Learned, options: RegressionOptions) -> None:
    if not learned.solved:
        _warn(_solver_message(options))
    if not learned.converged:
        _warn(f"The optimiser stopped at max_iter={options.max_iter}. Raise max_iter or tol.")
    if learned.at_bound and options.objective == "mean_field":
        _warn(
            f"The mean-field objective drove the coupling to its bound of {MEAN_FIELD_COUPLING:g}, "
            "so the base predictions hardly count. Try objective='likelihood', "
            "'pseudo_likelihood' or 'squared_error'."
        )


def warn_of_prediction(options: RegressionOptions) -> None:
    _warn(_solver_message(options))


def _solver_message(options: RegressionOptions) -> str:
    other = ", or use solver='cg'" if options.solver == "jacobi" else ""
    return (
        "The solver stopped short of its tolerance within "
        f"solver_max_iter={options.solver_max_iter}. Raise solver_max_iter or solver_tol{other}."
    )


def _warn(message: str) -> None:
    warn_user(message, ConvergenceWarning)
